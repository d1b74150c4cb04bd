#!/bin/sh
# Runs a command in network and PID namespaces of its own: no route out, and no process outlives it. Needs no root.
PATH="$PATH:/usr/sbin:/sbin"
# Root stays real root where it can, because the cluster test's sshd must switch users.
for user in "" --map-root-user; do
  isolate="unshare $user --net --pid --fork --mount-proc --kill-child"
  if $isolate ip link set lo up 2>/dev/null; then
    exec $isolate sh -c 'ip link set lo up && "$@"; exit $?' sh "$@"
  fi
done
echo "No user namespaces or no ip command here: running without isolation." >&2
exec "$@"
