# shellcheck shell=bash
# Prepares a Debian or Ubuntu machine for rootless Podman. Sourced by the other scripts.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
ENGINE_PACKAGES=(podman runc slirp4netns uidmap netavark aardvark-dns iptables iproute2 mmdebstrap
  debian-archive-keyring ca-certificates git python3-venv)

say() { printf '%s\n' "$*" >&2; }
is_root() { [[ $(id -u) == 0 ]]; }
as_root() { if is_root; then "$@"; else sudo "$@"; fi; }

# prepare_machine ACCOUNT CHANGE PACKAGE...
# Lists what will change, asks if there is a terminal, and does it. Root hands over to ACCOUNT and runs the
# calling script again there, with the words in `arguments`. CHANGE describes the caller's own changes.
prepare_machine() {
  local account=$1 change=$2 package missing=() steps=()
  shift 2
  [[ -n ${HIVE_MACHINE_READY-} ]] && return
  is_root || account=$(id -un)
  if command -v apt-get >/dev/null; then
    for package; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
  elif ! command -v podman >/dev/null; then
    say 'Install Podman 4.3 or later and Python 3.11 or later, then run this again.'
    exit 1
  fi
  local closed_tun='' needs_ids=''
  [[ -e /dev/net/tun && $(stat -c %a /dev/net/tun) != 666 ]] && closed_tun=1
  [[ $(uname) == Linux ]] && id "$account" &>/dev/null && ! grep -qs "^$account:" /etc/subuid && needs_ids=1

  ((${#missing[@]})) && steps+=("install the packages ${missing[*]}")
  [[ $closed_tun ]] && steps+=('let every user open /dev/net/tun, as distributions normally do')
  [[ $needs_ids ]] && steps+=("give $account a range of subordinate ids")
  id "$account" &>/dev/null || steps+=("create the user $account, so that Podman is rootless")
  is_root && steps+=("copy this checkout to ~$account/hive, and go on as $account")
  say 'This will:'
  printf '  - %s\n' "${steps[@]}" "$change" >&2
  if [[ -t 0 && -z ${CI-} ]]; then
    read -r -p 'Go on? [Y/n] ' answer
    [[ $answer == [nN]* ]] && exit 1
  fi

  if ((${#missing[@]})); then
    as_root apt-get update -qq >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
  fi
  [[ $closed_tun ]] && as_root chmod 666 /dev/net/tun
  if [[ $needs_ids ]]; then
    local first
    first=$(cat /etc/subuid /etc/subgid 2>/dev/null | awk -F: 'BEGIN { n = 100000 } $2 + $3 > n { n = $2 + $3 } END { print n }')
    as_root usermod --add-subuids "$first-$((first + 65535))" --add-subgids "$first-$((first + 65535))" "$account"
  fi
  if is_root; then hand_over "$account"; fi
}

hand_over() {
  local account=$1 home uid name
  # An id other than 1000 shows that the user mapping works.
  id "$account" &>/dev/null || useradd --create-home --key UID_MIN=1500 --groups users --shell /bin/bash "$account"
  home=$(getent passwd "$account" | cut -d: -f6)
  uid=$(id -u "$account")
  install -d -m 755 /run/user
  install -d -o "$account" -m 700 "/run/user/$uid"
  local become=(setpriv --reuid "$uid" --regid "$(id -g "$account")" --init-groups)
  cd /
  # shellcheck disable=SC2016
  tar -C "$checkout" --exclude=.git --exclude=.venv --exclude='.*_cache' --exclude=__pycache__ -c . |
    "${become[@]}" sh -c 'rm -rf "$0" && mkdir "$0" && tar -C "$0" -x' "$home/hive"

  # Of root's variables, only those about the network, the terminal and hive go along.
  for name in $(compgen -e); do
    case ${name^^} in
      CI | TERM | COLORTERM | TZ | HIVE_* | *_PROXY | SSL_CERT_FILE | NODE_EXTRA_CA_CERTS | PIP_CERT | PIP_*INDEX_URL | NPM_CONFIG_REGISTRY) ;;
      *) export -n "${name?}" ;;
    esac
  done
  export HOME=$home USER=$account LOGNAME=$account XDG_RUNTIME_DIR=/run/user/$uid LANG=C.UTF-8 HIVE_MACHINE_READY=1
  export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin
  # shellcheck disable=SC2154 # The caller sets `arguments`.
  exec "${become[@]}" bash "$home/hive/scripts/$(basename "$0")" "${arguments[@]}"
}

# install_into VENV PIP_ARGUMENT...
install_into() {
  local venv=$1 python
  shift
  for python in /usr/bin/python3 python3; do
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && break
  done
  [[ -x $venv/bin/pip ]] || "$python" -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
}

# enter_test_environment [PACKAGE...]
enter_test_environment() {
  prepare_machine "${HIVE_TEST_USER:-hive-test}" 'keep a Python environment and test images (about 15 GB) in ~/.cache/hive-tests' \
    "${ENGINE_PACKAGES[@]}" docker-registry openssl openssh-client curl procps "$@"
  install_into ~/.cache/hive-tests/venv --editable "${checkout}[dev]"
  export PATH=~/.cache/hive-tests/venv/bin:$PATH:/usr/sbin${HIVE_TEST_TOOLS:+:$HIVE_TEST_TOOLS}
  cd "$checkout" || exit
}
