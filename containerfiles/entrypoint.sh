#!/bin/bash
# The first process of every sandbox, supplied at run time. It needs only bash and core utilities.
#   entrypoint.sh run ID COMMAND...   report, wait for hive's go-ahead, set up the home, run COMMAND
#   entrypoint.sh shell [ARG...]      a second shell with the same variables
# It talks to hive through marked records in its own output, which also cross into a Podman machine.

files=/hive/run

load_variables() {
  local entry
  while IFS= read -r -d '' entry; do export "${entry?}"; done <"$files/env"
  export PATH="$HOME/.local/bin:$PATH"

  [[ -r /hive/github-token ]] && HIVE_GITHUB_TOKEN=$(</hive/github-token)
  local name
  for name in ${HIVE_GITHUB_VARIABLES-}; do export "$name=$HIVE_GITHUB_TOKEN"; done
  export -n HIVE_GITHUB_TOKEN HIVE_GITHUB_VARIABLES HIVE_BEADS_INIT HIVE_TERMINAL_SIZE

  local folder
  for folder in /etc/terminfo /lib/terminfo /usr/share/terminfo; do
    [[ -z ${TERM-} || -e $folder/${TERM:0:1}/$TERM ]] && return
  done
  export TERM=xterm-256color
}

fail() {
  printf 'hive-entrypoint: %s\n' "$1" >&2
  exit 125
}

record() { printf '\376hive-%s:%s\377' "$id" "$1"; }

check_guards() {
  local key value _ held=
  while read -r key value _; do
    case $key$value in CapBnd:0000000000000000 | NoNewPrivs:1 | Seccomp:2) held+=. ;; esac
  done </proc/self/status
  [[ $held == ... ]] || fail 'guards missing'
}

set_up_home() {
  local links
  if [[ -s $files/replaced ]]; then
    mapfile -d '' links <"$files/replaced"
    rm -f -- "${links[@]}" || fail 'home'
  fi
  cp -RPf "$files/home/." "$HOME/" || fail 'home'
  if [[ -e $files/extra-ca.pem ]]; then
    cat "$files/extra-ca.pem" /etc/ssl/certs/ca-certificates.crt >"$HOME/.hive-ca.pem" 2>/dev/null
  fi
  if [[ -n ${HIVE_GITHUB_TOKEN-} ]]; then
    # A header, because Gemini switches credential helpers off.
    printf '[http "https://github.com/"]\n\textraHeader = Authorization: Basic %s\n' \
      "$(printf 'x-access-token:%s' "$HIVE_GITHUB_TOKEN" | base64 -w 0)" >>"$HOME/.gitconfig"
  fi
}

run_command() {
  local stopped_by='' status number
  trap : INT QUIT
  # shellcheck disable=SC2064
  for number in "${stop_signals[@]}"; do trap "stopped_by=$((128 + number))" "$number"; done
  # The detour for stderr keeps this shell's own "Killed" out of the output.
  { (exec "$@" 2>&3 3>&-); } 3>&2 2>/dev/null
  status=$?
  kill -9 -1 2>/dev/null
  status=${stopped_by:-$status}
  [[ -t 0 ]] || record "end:$status" >&2
  record "end:$status"
  exit "$status"
}

if [[ $1 == shell ]]; then
  load_variables
  exec bash "${@:2}"
fi

id=$2
shift 2
check_guards
load_variables
for program in "$1" ${HIVE_BEADS_INIT:+bd}; do
  command -v -- "$program" >/dev/null || fail "no program $program"
done

[[ -t 0 ]] && stty -echo
IFS= read -r -d '' routes </proc/net/route
[[ -r /etc/resolv.conf ]] && IFS= read -r -d '' resolver </etc/resolv.conf
record "ready:$routes|${resolver-}"
# If hive is gone, this reads the end of the input and the command never starts.
read -r answer && [[ $answer == go ]] || exit 125
# shellcheck disable=SC2086 # The size is four words.
[[ -t 0 ]] && stty echo ${HIVE_TERMINAL_SIZE-}

set_up_home
if [[ -n ${HIVE_BEADS_INIT-} && ! -e .beads ]]; then
  bd init --quiet --skip-hooks </dev/null >&2 || fail 'bd init failed'
fi

# At a terminal the command gets Ctrl-C by itself, and decides what it means.
stop_signals=(1 15)
[[ -t 0 ]] || stop_signals+=(2 3)
trap : INT QUIT
# shellcheck disable=SC2064 # The number is meant to be expanded now.
for number in "${stop_signals[@]}"; do trap "kill -$number -1 2>/dev/null" "$number"; done

# bash can lose the status of a background job when a trap fires, so a second shell waits in the foreground.
run_command "$@" <&0 &
# This one passes signals on and, while it waits, reaps every orphan.
while kill -0 $!; do
  wait $!
  status=$?
done 2>/dev/null
exit "${status-0}"
