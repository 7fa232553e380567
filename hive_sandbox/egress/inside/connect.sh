#!/bin/bash
# connect.sh GATEWAY_PORT HOST PORT: ssh's ProxyCommand, through hive's gateway.
host=$2
[[ $host == *:* ]] && host=[$host]
exec 3<>"/dev/tcp/127.0.0.1/$1" || exit
printf 'CONNECT %s:%s HTTP/1.1\r\nHost: %s:%s\r\n\r\n' "$host" "$3" "$host" "$3" >&3
read -r _ status _ <&3
while read -r header && [[ $header != $'\r' ]]; do :; done <&3
if [[ $status != 200 ]]; then
  cat <&3 >&2
  exit 1
fi
cat <&0 >&3 2>/dev/null &
exec cat <&3
