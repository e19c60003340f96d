# Sourced by the other scripts: where the test tools live, and how they are installed.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
TOOLS=$PWD/.tools
CUDA=$TOOLS/cuda/site/nvidia/cu13
FIXTURE=$TOOLS/fixture
FPGA=$TOOLS/fpga

# Installs the Debian packages that are missing.
need_packages() {
    local missing=() package
    for package; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing with apt: ${missing[*]}"
    local root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || root=(sudo "${root[@]}")
    "${root[@]}" apt-get update -q
    "${root[@]}" apt-get install -qy --no-install-recommends "${missing[@]}"
}

# Installs wheels into a virtual environment, once.
need_wheels() {
    local folder=$1
    shift
    [ "$(cat "$folder/wheels" 2>/dev/null)" != "$*" ] || return 0
    echo "Installing into ${folder#"$PWD/"}: $*"
    python3 -m venv "$folder" 2>/dev/null || { need_packages python3-venv && python3 -m venv "$folder"; }
    "$folder/bin/pip" install -q --disable-pip-version-check "$@"
    echo "$*" >"$folder/wheels"
}

need_nvrtc() {
    need_wheels "$TOOLS/cuda" --no-deps --upgrade --target "$TOOLS/cuda/site" nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96
    export STARPU_NVRTC=$CUDA/lib
}

need_fpga_emulator() {
    need_wheels "$FPGA" intel-{opencl-fpga-emu-rt,opencl-rt,cmplr-lib-rt}==2025.0.5
}

need_mpi() { need_packages libopenmpi-dev openmpi-bin libclang-dev; }

# Builds the stand-ins for the CUDA driver, cuBLAS and NVRTC.
need_cuda_fixture() {
    local sources=$PWD/tests/fixtures/cuda flags=(-std=c++17 -O1 -Wall -shared -fPIC)
    mkdir -p "$FIXTURE/modules"
    [ "$FIXTURE/libcuda.so" -nt "$(ls -t "$sources"/* | head -n 1)" ] && return 0
    g++ "${flags[@]}" -DFIXTURE_SOURCES="\"$sources\"" -DFIXTURE_CACHE="\"$FIXTURE/modules\"" "$sources/nvrtc.cpp" -o "$FIXTURE/libnvrtc.so"
    g++ "${flags[@]}" -I"$CUDA/include" "$sources/driver.cpp" -o "$FIXTURE/libcuda.so"
    ln -sf libcuda.so "$FIXTURE/libcublas.so"
}

# The examples that take --target.
portable_examples() {
    basename -s .rs examples/*.rs | grep -Ev 'fpga|simulate|policy'
}
