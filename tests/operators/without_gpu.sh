#!/bin/sh
# Runs a command in which PyTorch's CUDA build finds a GPU that computes nothing.
#
#   tests/operators/without_gpu.sh .deps/newest/bin/python tests/operators/record.py -o FILE
set -eu

here=$(cd "$(dirname "$0")" && pwd)
stubs=$(mktemp -d)
trap 'rm -rf "$stubs"' EXIT

# PyTorch opens the driver and NVRTC by name, so there is a copy under each of their names.
preload=
for name in libcuda.so.1 libnvrtc.so.12 libnvrtc.so.13; do
    ${CC:-cc} -D_GNU_SOURCE -shared -fPIC -Wl,-soname,$name -o "$stubs/$name" \
        "$here/../rules/recorder/null_cuda.c" "$here/null_libraries.c"
    preload="$preload $stubs/$name"
done
LD_PRELOAD=$preload USE_PYTORCH_KERNEL_CACHE=0 "$@"
