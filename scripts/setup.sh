# shellcheck shell=bash disable=SC2154
# Installs what the build needs. ./dev sources this file, and sets $root.
#
# System packages come from apt. With no way to become root, they are unpacked into .deps/system
# instead. Everything else goes into .deps/ too, so deleting that folder undoes it.

deps=$root/.deps
system=$deps/system

build_packages=(
    gcc g++ libc6-dev ccache cmake ninja-build pkgconf
    clang-19 libclang-19-dev libjansson-dev libxxhash-dev libopenblas-dev libcriterion-dev
    python3 python3-pip curl ca-certificates time
)

say() {
    echo "dev: $*" >&2
}

die() {
    say "$@"
    exit 2
}

# ---- System packages ---------------------------------------------------------------------------

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]] ||
        grep -qsxF "$1" "$system/packages"
}

# update_lists APT_GET...: one unreachable source need not stop us, but a missing LLVM does.
update_lists() {
    "$@" update -qq || say "apt-get update failed; going on with the lists that there are"
    "$@" install --simulate clang-19 &>/dev/null ||
        die "apt cannot install clang-19. Debian 12 and Ubuntu 24.04 or later have it;" \
            "on an older system, add the repository at https://apt.llvm.org"
}

# Fills in the array as_root with what must precede a command, or fails if nothing would do.
find_root() {
    as_root=()
    [[ $EUID == 0 ]] && return
    [[ -z ${DTYPEC_NO_SUDO:-} ]] && command -v sudo >/dev/null || return 1
    as_root=(sudo)
    sudo --non-interactive true 2>/dev/null || { [[ -t 0 ]] && sudo --validate; }
}

install_as_root() {
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120)
    update_lists "${apt[@]}"
    "${apt[@]}" install -y -qq --no-install-recommends "$@" >/dev/null
}

# Packages name their own files by absolute path, in links and in glibc's linker scripts.
relocate() {
    local link target script
    while IFS= read -r -d '' link; do
        target=$(readlink "$link")
        [[ $target == /* ]] || target=$(realpath -ms "${link%/*}/$target")
        target=${target#"$system"}
        if [[ -e $system$target ]]; then
            ln -sfn "$system$target" "$link"
        elif [[ -e $target ]]; then
            ln -sfn "$target" "$link"
        fi
    done < <(find "$system" -type l \( -lname '/*' -o -xtype l \) -print0)
    for script in "$system"/usr/lib/*/libc.so; do
        [[ -f $script ]] && sed -i -E 's| /[^ ]*/(libc_nonshared\.a)| \1|' "$script"
    done
    return 0
}

# prepend VARIABLE FOLDERS prints the line that puts the folders first.
prepend() {
    printf "export $1=%q\${$1:+:\$$1}\n" "$2"
}

write_environment() {
    local triplet libraries
    triplet=$(uname -m)-linux-gnu
    libraries=$system/usr/lib/$triplet:$system/lib/$triplet:$system/usr/lib
    libraries+=:$system/usr/lib/$triplet/openblas-pthread
    {
        prepend PATH "$system/usr/bin"
        prepend LD_LIBRARY_PATH "$libraries"
        prepend LIBRARY_PATH "$libraries"
        prepend C_INCLUDE_PATH "$system/usr/include:$system/usr/include/$triplet:$system/usr/include/$triplet/openblas-pthread"
        prepend CMAKE_PREFIX_PATH "$system/usr:$system/usr/lib/llvm-19"
        prepend PKG_CONFIG_PATH "$system/usr/lib/$triplet/pkgconfig:$system/usr/share/pkgconfig"
        prepend PYTHONPATH "$system/usr/lib/python3/dist-packages"
        printf 'export NVCC_APPEND_FLAGS=%q\n' \
            "-Xcompiler -idirafter,$system/usr/include,-idirafter,$system/usr/include/$triplet"
    } >"$deps/environment"
}

unpack_as_user() {
    local state=$deps/apt archive
    mkdir -p "$state/lists/partial" "$state/archives/partial" "$system"
    local apt=(apt-get -o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state"
        -o Debug::NoLocking=1)
    update_lists "${apt[@]}"
    "${apt[@]}" install -y -qq --no-install-recommends --download-only "$@" >/dev/null
    for archive in "$state"/archives/*.deb; do
        dpkg-deb --extract "$archive" "$system"
    done
    relocate
    write_environment
    printf '%s\n' "$@" >>"$system/packages"
    rm -rf "$state"
    say "unpacked into .deps/system. Outside ./dev, first run: source .deps/environment"
}

need_packages() {
    local package missing=()
    if ! command -v apt-get >/dev/null; then
        say "this system has no apt; install the equivalents of: $*"
        return
    fi
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    if ((${#missing[@]})); then
        say "installing ${missing[*]}"
        if find_root; then
            install_as_root "${missing[@]}"
        else
            unpack_as_user "${missing[@]}"
        fi
    fi
    # shellcheck source=/dev/null
    [[ ! -f $deps/environment ]] || source "$deps/environment"
}

# ---- Wheels ------------------------------------------------------------------------------------

# need_wheels NAME [OPTION...] installs scripts/requirements-NAME.txt into .deps/NAME.
need_wheels() {
    local list=$root/scripts/requirements-$1.txt folder=$deps/$1 stamp
    shift
    stamp=$(python3 --version && cat "$list") || return
    [[ -f $folder/stamp && $(<"$folder/stamp") == "$stamp" ]] && return
    say "installing ${list#"$root"/} into ${folder#"$root"/}"
    rm -rf "$folder"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
        --no-warn-conflicts --only-binary :all: --target "$folder" --requirement "$list" "$@" ||
        return
    echo "$stamp" >"$folder/stamp"
}

# The same places and files as cmake/FindNvidiaHeaders.cmake.
has_cuda_toolkit() {
    local home
    for home in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /opt/cuda; do
        [[ -n $home && -f $home/include/cuda.h && -f $home/include/nvrtc.h &&
            -f $home/include/cublas_v2.h ]] &&
            compgen -G "$home/lib*/libnvrtc.so.1[23]" >/dev/null && return
    done
    return 1
}

has_cudnn_headers() {
    local home
    for home in "${CUDNN_HOME:-}" "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda /opt/cuda /usr; do
        [[ -n $home ]] || continue
        [[ -f $home/include/cudnn_graph.h || -f $home/include/$(uname -m)-linux-gnu/cudnn_graph.h ]] &&
            return
    done
    return 1
}

# Debian's and Ubuntu's are too old to read editors/neovim.
need_neovim() {
    [[ -x $deps/neovim/bin/nvim ]] && return
    nvim --version 2>/dev/null | grep -qE '^NVIM v(0\.(1[1-9]|[2-9][0-9])|[1-9])' && return
    command -v micromamba >/dev/null || return
    say "installing Neovim into .deps/neovim"
    micromamba create --yes --quiet --prefix "$deps/neovim" --channel conda-forge 'nvim>=0.11'
}

# PyPI's PyTorch brings 4 GB of CUDA libraries along, so conda-forge's is taken where it can be.
need_frameworks() {
    local list=$root/scripts/requirements-frameworks.txt folder=$deps/frameworks
    cmp -s "$list" "$folder/stamp" && return
    say "installing ${list#"$root"/} into ${folder#"$root"/}"
    rm -rf "$folder"
    if command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --no-pyc --prefix "$folder" --channel conda-forge \
            python=3.12 pip --file "$list" || return
    else
        need_packages python3-venv
        python3 -m venv "$folder" &&
            "$folder/bin/pip" install --quiet --disable-pip-version-check \
                --requirement <(sed 's/^pytorch-cpu/torch/' "$list") || return
    fi
    cp "$list" "$folder/stamp"
}

# add_wheels NAME FOLDER installs scripts/requirements-NAME.txt into that Python environment.
add_wheels() {
    local list=$root/scripts/requirements-$1.txt stamp=$2/$1.stamp
    cmp -s "$list" "$stamp" && return
    need_wheels uv || return
    say "installing ${list#"$root"/} into ${2#"$root"/}"
    # DeepSpeed has no wheel. Its source installs as plain Python.
    "$deps/uv/bin/uv" pip install --quiet --no-cache --only-binary :all: --no-binary deepspeed \
        --python "$2/bin/python" --requirement "$list" || return
    cp "$list" "$stamp"
}

need_oldest_frameworks() {
    need_frameworks && add_wheels libraries "$deps/frameworks"
}

# JAX needs Python 3.12. uv takes the one in .deps/frameworks, or finds or downloads another.
need_newest_frameworks() {
    if [[ ! -x $deps/newest/bin/python ]]; then
        need_wheels uv || return
        PATH=$deps/frameworks/bin:$PATH \
            "$deps/uv/bin/uv" venv --quiet --clear --python 3.12 "$deps/newest" || return
    fi
    add_wheels newest "$deps/newest"
}

# ---- What each command needs -------------------------------------------------------------------

set_up() {
    need_packages "${build_packages[@]}" "$@"
    has_cuda_toolkit || need_wheels cuda --no-deps ||
        die "there is no CUDA toolkit, and NVIDIA's wheels could not be installed"
    has_cudnn_headers || need_wheels cudnn --no-deps ||
        say "cuDNN is missing; the simulator will have none either"
}

set_up_ranks() {
    need_packages libopenmpi-dev openmpi-bin
    # Unpacked, Open MPI must be told where its own files are.
    [[ ! -d $system/usr/share/openmpi ]] || export OPAL_DESTDIR=$system
    need_wheels nccl --no-deps || say "NCCL is missing; collectives will run on the CPU only"
}

set_up_model_tests() {
    need_packages graphviz fonts-liberation groff-base make
    need_wheels command || say "the SARIF validator is missing; its test will skip"
    need_wheels python || say "the Python packages are missing; the tokenizer's tests will skip"
    "$root/scripts/checkpoints.sh" || say "a checkpoint is missing; its tests will skip"
    command -v nvdisasm >/dev/null || need_wheels nvdisasm --no-deps ||
        say "nvdisasm is missing; the test of instruction counts will skip"
    need_neovim || say "Neovim 0.11 or later is missing, and needs micromamba; its test will skip"
}

# set_up_benchmarks ARG...: the peers take 6 GB, and so wait for a part that races them.
set_up_benchmarks() {
    set_up python3-dev
    set_up_ranks
    local races=' (kernels|models|decode|start|calls|compile|optimizer|rounding) '
    local alone=' (check|nvrtc|memory|simulator|--help|-h|--prepare) '
    if [[ " $* " =~ $races || ! " $* " =~ $alone ]]; then
        need_wheels bench || die "the peers could not be installed"
    elif [[ " $* " != *" memory "* ]]; then
        return
    fi
    "$root/scripts/checkpoints.sh" || say "a checkpoint is missing; the parts that need it will fail"
}
