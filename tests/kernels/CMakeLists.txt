# Tests of kernels that need no GPU. NVRTC is fetched from PyPI.

add_case(built_in_kernels_on_the_cpu)
add_case(decoders_on_the_cpu)

add_fetch(nvrtc nvrtc)

add_api_tests(real_nvrtc nvrtc)
