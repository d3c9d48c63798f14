# Sourced by the scripts beside it: moves to the project's root, and defines their shared steps.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

can_install() { apt-get install --simulate --no-install-recommends "$@" >/dev/null 2>&1; }

# Installs those of the named Debian or Ubuntu packages that are missing.
install_packages() {
  local package missing=() offered=()
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here, so these are taken to be installed: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  as_root apt-get update -qq
  # One unknown name would stop them all, and CMake fetches a library that an older release lacks.
  can_install "${missing[@]}" && offered=("${missing[@]}") missing=()
  for package in "${missing[@]}"; do
    if can_install "$package"; then
      offered+=("$package")
    else
      echo "Going on without $package, which apt cannot install here." >&2
    fi
  done
  ((${#offered[@]} > 0)) || return 0
  echo "Installing ${offered[*]}" >&2
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${offered[@]}" >/dev/null
}

# Runs pip install in the virtual environment in $1, which it makes if there is none.
install_into() {
  [[ -x $1/bin/pip ]] || python3 -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
}

install_compiler_and_libraries() {
  install_packages g++ cmake ninja-build pkg-config git ca-certificates python3-venv \
    libcli11-dev libeigen3-dev libfmt-dev libhwy-dev libxxhash-dev libzip-dev \
    libtomlplusplus-dev nlohmann-json3-dev libbz2-dev libisal-dev zlib1g-dev liblzma-dev \
    libzstd-dev libhnswlib-dev
}

# What the presets need.
install_dependencies() {
  install_compiler_and_libraries
  install_packages libgmock-dev libboost-context-dev
  install_into .venv -r requirements.txt
}

# What the optional parts need, and the tests of them.
install_test_dependencies() {
  install_dependencies
  install_packages libopenmpi-dev openmpi-bin iproute2 pybind11-dev python3-dev \
    libcpp-httplib-dev curl wrk clang-19 libclang-rt-19-dev dpkg-dev file
  # The report is tested in a browser. Ubuntu's package is only a pointer to a snap.
  if grep -qx ID=debian /etc/os-release; then install_packages chromium; fi
}
