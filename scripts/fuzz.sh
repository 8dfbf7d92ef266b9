#!/usr/bin/env bash
# scripts/fuzz.sh BUILD [NAME...] runs the fuzz targets one after another, and stops at the first
# finding. Each keeps its corpus in BUILD/corpus/NAME, and goes on from there the next time.
set -euo pipefail

build=$1
shift
(($#)) || set -- safetensors npy dtg project baseline handover frames model evaluator
for name; do
    mkdir -p "$build/corpus/$name"
    # The C parser's process has no standard error, so a sanitizer's report goes to a file.
    if ! ASAN_OPTIONS=log_path=$build/report-$name "$build/tests/fuzz/fuzz" --target="$name" \
        --samples="$build/corpus/$name" -artifact_prefix="$build/$name-" -rss_limit_mb=4096 \
        -entropic_scale_per_exec_time=1 -max_total_time="${DTYPEC_FUZZ_SECONDS:-600}" \
        "$build/corpus/$name"; then
        find "$build" -maxdepth 1 -name "report-$name.*" -exec cat {} \; -delete >&2
        echo "fuzz: to repeat it, run $build/tests/fuzz/fuzz --target=$name FILE" >&2
        exit 1
    fi
done
