#!/bin/bash
# The first process of every sandbox, supplied at run time. It needs only bash and core utilities.
#   entrypoint.sh run ID COMMAND...   report, wait for hive's go-ahead, set up the home, run COMMAND
#   entrypoint.sh shell [ARG...]      a second shell with the same variables
# It talks to hive through marked records in its own output, which also cross into a Podman machine.

# Variables start with _, so that none of the user's is overwritten.
_files=/hive/run

load_variables() {
  local _entry
  while IFS= read -r -d '' _entry; do export "${_entry?}"; done <"$_files/env"
  export PATH="$HOME/.local/bin:$PATH"

  [[ -r /hive/github-token ]] && HIVE_GITHUB_TOKEN=$(</hive/github-token)
  local _name
  for _name in ${HIVE_GITHUB_VARIABLES-}; do export "$_name=$HIVE_GITHUB_TOKEN"; done
  export -n HIVE_GITHUB_TOKEN HIVE_GITHUB_VARIABLES HIVE_BEADS_INIT HIVE_TERMINAL_SIZE

  local _folder
  for _folder in /etc/terminfo /lib/terminfo /usr/share/terminfo; do
    [[ -z ${TERM-} || -e $_folder/${TERM:0:1}/$TERM ]] && return
  done
  export TERM=xterm-256color
}

fail() {
  printf 'hive-entrypoint: %s\n' "$1" >&2
  exit 125
}

finish() {
  [[ -t 0 ]] || record "end:$1" >&2
  record "end:$1"
  exit "$1"
}

give_up() {
  printf 'hive: %s\n' "$1" >&2
  finish 125
}

record() { printf '\376hive-%s:%s\377' "$_id" "$1"; }

check_guards() {
  local _key _value _ _held=
  while read -r _key _value _; do
    case $_key$_value in CapBnd:0000000000000000 | NoNewPrivs:1 | Seccomp:2) _held+=. ;; esac
  done </proc/self/status
  [[ $_held == ... ]] || fail 'guards missing'
}

set_up_home() {
  local _links
  if [[ -s $_files/replaced ]]; then
    mapfile -d '' _links <"$_files/replaced"
    rm -f -- "${_links[@]}" || give_up 'cannot copy your settings into the home folder'
  fi
  cp -RPf "$_files/home/." "$HOME/" || give_up 'cannot copy your settings into the home folder'
  if [[ -e $_files/extra-ca.pem ]]; then
    cat "$_files/extra-ca.pem" /etc/ssl/certs/ca-certificates.crt >"$HOME/.hive-ca.pem" 2>/dev/null
  fi
  if [[ -n ${HIVE_GITHUB_TOKEN-} ]]; then
    # A header, because Gemini switches credential helpers off.
    printf '[http "https://github.com/"]\n\textraHeader = Authorization: Basic %s\n' \
      "$(printf 'x-access-token:%s' "$HIVE_GITHUB_TOKEN" | base64 -w 0)" >>"$HOME/.gitconfig"
  fi
}

run_command() {
  local _stopped_by='' _status _number
  trap : INT QUIT
  # shellcheck disable=SC2064
  for _number in "${_stop_signals[@]}"; do trap "_stopped_by=$((128 + _number))" "$_number"; done
  # The detour for stderr keeps this shell's own "Killed" out of the output.
  { (exec "$@" 2>&3 3>&-); } 3>&2 2>/dev/null
  _status=$?
  kill -9 -1 2>/dev/null
  finish "${_stopped_by:-$_status}"
}

if [[ $1 == shell ]]; then
  load_variables
  exec bash "${@:2}"
fi

_id=$2
shift 2
check_guards
load_variables
for _program in "$1" ${HIVE_BEADS_INIT:+bd}; do
  command -v -- "$_program" >/dev/null || fail "no program $_program"
done

[[ -t 0 ]] && stty -echo
IFS= read -r -d '' _routes </proc/net/route
[[ -r /etc/resolv.conf ]] && IFS= read -r -d '' _resolver </etc/resolv.conf
record "ready:$_routes|${_resolver-}"
# If hive is gone, this reads the end of the input and the command never starts.
read -r _answer && [[ $_answer == go ]] || exit 125
# shellcheck disable=SC2086 # The size is four words.
[[ -t 0 ]] && stty echo ${HIVE_TERMINAL_SIZE-}

set_up_home
if [[ -n ${HIVE_BEADS_INIT-} && ! -e .beads ]] && ! bd init --quiet --skip-hooks </dev/null >&2; then
  # Half a tracker would pass for a whole one next time.
  rm -rf .beads
  give_up 'bd init failed; fix that, or run with HIVE_BEADS=0'
fi

# At a terminal the command gets Ctrl-C by itself, and decides what it means.
_stop_signals=(1 15)
[[ -t 0 ]] || _stop_signals+=(2 3)
trap : INT QUIT
# shellcheck disable=SC2064 # The number is meant to be expanded now.
for _number in "${_stop_signals[@]}"; do trap "kill -$_number -1 2>/dev/null" "$_number"; done

# bash can lose the status of a background job when a trap fires, so a second shell waits in the foreground.
run_command "$@" <&0 &
# This one passes signals on and, while it waits, reaps every orphan.
while kill -0 $!; do
  wait $!
  _status=$?
done 2>/dev/null
exit "${_status-0}"
