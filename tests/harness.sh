# shellcheck shell=bash disable=SC2034
# The start of each cases.sh, which goes on in a scratch folder. tests/CMakeLists.txt sets the variables.
# The trace has a descriptor of its own, so that it stays out of the messages that tests look at.
exec {BASH_XTRACEFD}>&2
set -euxo pipefail

source_dir=$(cd "$(dirname "$0")/../.." && pwd)
fetched=$source_dir/build/make
prefix=$BUILD/tests/install/moved
# Not exported, since cargo would take a new CC as a reason to build everything again.
CC=${CC:-$C_COMPILER}
strict=(-Wall -Wextra -Wpedantic -Werror)

use_prefix() {
  PKG_CONFIG_PATH=$(dirname "$(find "$1" -name kvikio.pc)")
  libdir=$(dirname "$PKG_CONFIG_PATH")
  export PKG_CONFIG_PATH
}

# Makes $double, whose GPU is one for which NVRTC makes PTX: the only code that it can read.
use_double() {
  make -sC "$source_dir/tests/double" OUT="$BUILD/double"
  double=$BUILD/double
  export DOUBLE_CAPABILITY=99
}

# Makes s3:// mean a store on loopback, which ends with the test.
use_object_server() {
  coproc python3 "$source_dir/tests/object_server.py"
  read -r AWS_ENDPOINT_URL <&"${COPROC[0]}"
  unset "${!AWS_ENDPOINT_URL_@}" "${!AWS_WEB_@}" AWS_PROFILE AWS_DEFAULT_PROFILE KVIKIO_INSTANCE_METADATA
  export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null AWS_ENDPOINT_URL no_proxy=127.0.0.1
}

# commit_the_working_tree FOLDER: makes a repository there.
commit_the_working_tree() {
  git init -q -b main "$1"
  tar -C "$source_dir" --exclude=./{.git,build,target,'.*'} -c . | tar -C "$1" -x
  git -C "$1" add .
  git -C "$1" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm 'The working tree'
}

# examples_from LANGUAGE EXTENSION PAGE...: writes example1.EXTENSION and so on.
examples_from() {
  awk -v fence="\`\`\`$1" -v extension="$2" \
    '$0 == fence { file = "example" ++count "." extension; next } /^```/ { file = "" } file { print > file }' "${@:3}"
}

scratch=$(mktemp -d "$BUILD/tests/$1.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export KVIKIO_NVRTC_LIBRARY=$fetched/nvrtc/nvidia/cu13 XDG_CACHE_HOME=$scratch
