# shellcheck shell=bash disable=SC2154
# ./dev lint. ./dev sources this file, and sets $build and $jobs.
#
# The sanitized build has warnings as errors under the default compiler, and clang-tidy reports
# clang's warnings, so neither needs a build of its own.

# sources PATTERN...: the project's files with such names, each followed by a NUL.
sources() {
    local pattern names=()
    for pattern; do
        names+=(-o -name "$pattern")
    done
    find . -mindepth 1 -type d \( -name '.*' -o -exec test -e '{}/CMakeCache.txt' \; \) -prune \
        -o -type f \( "${names[@]:1}" \) -print0 | sort -z
}

lint_format() {
    sources '*.c' '*.h' '*.cu' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror
}

lint_python() {
    need_wheels python || return
    "$deps/python/bin/ruff" check --quiet && "$deps/python/bin/ruff" format --check --quiet &&
        PYTHONPATH=$deps/python python3 -m mypy
}

lint_tidy() {
    configure "$build" || return
    sources '*.c' |
        xargs -0 -n 4 -P "$jobs" clang-tidy-19 -p "$build" --quiet --extra-arg=-UNDEBUG \
            --checks='clang-diagnostic-*' 2>&1 |
        sed -E '/^[0-9]+ warnings? generated\.$/d'
}

# These are slow, and reach little C that the other tests do not. ./dev test runs them.
not_sanitized=(
    'gpt2/*' 'llama/*_on_the_simulator' 'llama/f*' 'llama/decomposed_*' 'jobs/gpt2_*'
    'analyzer/@(numpy|paddle|jax_x64|torch_on_the_cpu)' 'disassembly/*' 'growth/*'
)

lint_sanitize() {
    set_up_model_tests
    local pattern
    pattern=$(IFS='|' && echo "!(${not_sanitized[*]})")
    say "left out under the sanitizers: ${not_sanitized[*]}"
    configure "$build-sanitized" -DDTYPEC_WERROR=ON -DDTYPEC_SANITIZE=address,undefined \
        -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1' -DDTYPEC_TEST_CACHE="$build/kernel-cache" &&
        compile "$build-sanitized" &&
        CRITERION_TEST_PATTERN=$pattern run_tests "$build-sanitized"
}

# Sessions and configurations on separate threads. TSan cannot start under some kernels' address
# randomisation, and Criterion's tests often cannot start under TSan.
lint_threads() {
    local folder=$build-threads device part fixed=(setarch --addr-no-randomize)
    "${fixed[@]}" true 2>/dev/null || fixed=()
    configure "$folder" -DDTYPEC_SANITIZE=thread -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1' &&
        compile "$folder" --target dtypec compare_backend gpusim_cublas || return
    TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 "${fixed[@]}" "$folder/dtypec" check --jobs 4 \
        "$root/examples/llama.c" || return
    for device in cpu cuda; do
        for part in 'state in place' 'products that widen' 'long sums'; do
            [[ $device == cuda && $part == 'long sums' ]] && continue
            DTYPEC_CACHE_DIR=$folder/kernel-cache \
                TSAN_OPTIONS="halt_on_error=1:suppressions='$root/tests/backends/tsan.supp'" \
                LD_LIBRARY_PATH=$folder/gpusim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "${fixed[@]}" \
                "$folder/tests/backends/compare_backend" "$device" threads "$part" || return
        done
    done
}

# Runs every part even after one has failed.
lint() {
    local part failed=()
    (($#)) || set -- format python tidy sanitize threads
    for part; do
        declare -F "lint_$part" >/dev/null ||
            die "lint has no part $part; there are format, python, tidy, sanitize and threads"
    done
    set_up clang-format-19 clang-tidy-19
    set_up_ranks
    for part; do
        say "lint: $part"
        "lint_$part" || failed+=("$part")
    done
    ((${#failed[@]} == 0)) || { say "lint failed: ${failed[*]}" && return 1; }
    say "lint passed"
}
