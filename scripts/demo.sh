#!/usr/bin/env bash
# ./dev demo: the main job, from a bug to numbers. usage: demo.sh BUILD_DIR
set -euo pipefail
scripts=$(dirname "$(realpath "$0")")
build=$(realpath "$1")
PATH=$build:$PATH

step() {
    printf '\n==== %s\n' "$*"
}

show() {
    printf '\n$ %s\n' "$*"
    "$@" 2>&1
}

# show_failing STATUS COMMAND...
show_failing() {
    local status=0
    show "${@:2}" || status=$?
    [[ $status == "$1" ]] || { echo "the exit status is $status, not $1" >&2 && exit 1; }
}

rm -rf "$build/demo"
mkdir "$build/demo"
cd "$build/demo"

# The example also holds a fixed variant, and the markers that its test reads.
example=$scripts/../examples/seeds/linear_after_noise.c
sed -E -e 's| +// [a-z]+$||' -e '/^#ifdef FIXED/,/^#endif/d' "$example" >train.c

step "1. Find the bug in a diffusion training step, without running it"
show_failing 1 dtypec check train.c

step "2. Let dtypec fix it"
cp train.c fixed.c
show dtypec check --fix --verbose fixed.c
show_failing 1 diff -U1 --label train.c --label fixed.c train.c fixed.c

step "3. Compile it. The noise, the mix and the cast become one kernel"
show dtypec build fixed.c -o fixed.dtg
show dtypec emit fixed.dtg --target plan
show dtypec emit fixed.dtg --target ptx --arch sm_90 -o fixed.ptx
show grep -F .entry fixed.ptx

step "4. Run it"
python3 "$scripts/demo_tensors.py" write weights.safetensors inputs.safetensors
show dtypec run fixed.dtg --weights weights.safetensors --inputs inputs.safetensors \
    --outputs outputs.safetensors --verbose
echo
python3 "$scripts/demo_tensors.py" verify weights.safetensors inputs.safetensors outputs.safetensors

printf '\nThe files are in %s.\n' "$PWD"
