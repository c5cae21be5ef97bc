# Build this with `make conda`, or with `rattler-build build --recipe packaging/conda`.
context:
  version: 1.1.0

recipe:
  name: kvikio-rs
  version: ${{ version }}

source:
  path: ../..

about:
  summary: Fast file I/O to and from GPU and host memory, with the API of KvikIO
  license: Apache-2.0

outputs:
  - package:
      name: libkvikio-rs
    build:
      skip: not linux
      script:
        - cmake -S . -B build ${CMAKE_ARGS} -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib
        - cmake --build build
        - cmake --install build
        - python cmake/gather_licences.py > third-party-licences.txt
    requirements:
      build:
        - ${{ compiler('c') }}
        - ${{ compiler('rust') }}
        - ${{ stdlib('c') }}
        - cmake >=3.20
        - make
        - python >=3.11
      run_exports:
        - ${{ pin_subpackage('libkvikio-rs', upper_bound='x') }}
      run_constraints:
        # NVIDIA's package has files of the same names.
        - libkvikio <0a0
    about:
      license_file: [LICENSE, third-party-licences.txt]
    tests:
      - script:
          - test "$(kvikio --version)" = "kvikio ${{ version }}"
          - kvikio doctor

  - package:
      name: kvikio-rs
    build:
      noarch: python
      script:
        content: python -m pip install --no-deps --no-build-isolation .
        # Without the hook, the package has no library of its own, and loads the environment's.
        env:
          HATCH_BUILD_NO_HOOKS: "true"
    requirements:
      host: [hatchling >=1.26, pip, python >=3.11]
      run:
        - ${{ pin_subpackage('libkvikio-rs', upper_bound='x.x.x') }}
        - numpy >=1.24
        - python >=3.11
      run_constraints:
        - kvikio <0a0
    about:
      license_file: LICENSE
    tests:
      - python:
          imports: [kvikio]
