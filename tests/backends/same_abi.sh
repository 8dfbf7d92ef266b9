#!/bin/sh
# Checks runtime/cuda/abi/ against NVIDIA's headers: each file that calls one of NVIDIA's libraries
# must compile to the same assembly with either. That covers names, constants, structs and arguments.
#
#   same_abi.sh COMPILER FOLDER_OF_NVIDIAS_HEADERS...
set -eu
cd "$(dirname "$0")/../.."
compiler=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

mkdir -p "$scratch/nvidia/runtime/cuda/abi"
for header in runtime/cuda/abi/*.h; do
    echo "#include <$(basename "$header")>" >"$scratch/nvidia/$header"
done
for folder; do
    shift
    set -- "$@" -isystem "$folder"
done

# Labels are numbered by all the functions that the compiler has seen, and so are left out.
assemble() {
    "$compiler" -std=c11 -D_GNU_SOURCE -O0 -w -S -o "$scratch/out.s" "$@" -I. -Iinclude
    sed -E 's/\.L[A-Za-z_]*[0-9]+/.L/g' "$scratch/out.s"
}

files=$(grep -rlE '\b(CALL\w*|nvrtc\w+)\(|driver\.cu' --include='*.c' runtime/cuda)
for file in $files; do
    assemble "$file" >"$scratch/ours.s"
    assemble "$file" -I"$scratch/nvidia" "$@" >"$scratch/theirs.s"
    diff -U 8 --label "$file" --label "with NVIDIA's headers" "$scratch/ours.s" "$scratch/theirs.s"
    echo "same: $file"
done
