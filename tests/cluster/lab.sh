#!/usr/bin/env bash
# Three machines with sshd, each in namespaces of its own, on a bridge with no route out.
# Run it as the first process of new network, PID and mount namespaces, which are the "laptop".
# Usage: lab.sh ROOT, where ROOT/node2 to ROOT/node4 are the machines' home folders.
set -euo pipefail
root=$1
cd "$root"
mount -t tmpfs none /run
mkdir /run/netns /run/tmp
ssh-keygen -q -t ed25519 -N '' -f key
ip link set lo up
ip link add bridge0 type bridge
ip addr add 10.77.0.1/24 dev bridge0
ip link set bridge0 up

boot() {
  hostname "node$1"
  mount -t tmpfs none /run
  mkdir /run/sshd /run/tmp /run/home /run/faults
  mount --bind "node$1" /run/home
  mount --bind faults /run/faults
  printf 'ray:*:0:0::/run/home:/bin/bash\nsshd:*:999:65534::/run/sshd:/bin/false\n' >/run/passwd
  printf '127.0.0.1 localhost\n10.77.0.%s node%s\n' "$1" "$1" >/run/hosts
  mount --bind /run/passwd /etc/passwd
  mount --bind /run/hosts /etc/hosts
  cp key.pub /run/authorized_keys
  ssh-keygen -q -t ed25519 -N '' -f /run/host_key
  # No shared disk: a machine sees neither the laptop's files nor another machine's.
  cd /
  mount -t tmpfs none "$2"
  /usr/sbin/sshd -D -e -f /dev/null -h /run/host_key -o AuthorizedKeysFile=/run/authorized_keys \
    -o StrictModes=no -o PasswordAuthentication=no -o PidFile=none -o LogLevel=ERROR &
  wait
}
export -f boot

for i in 2 3 4; do
  ip netns add "node$i"
  ip link add "wire$i" type veth peer name eth0 netns "node$i"
  ip link set "wire$i" master bridge0 up
  ip -n "node$i" addr add "10.77.0.$i/24" dev eth0
  ip -n "node$i" link set eth0 up
  ip -n "node$i" link set lo up
  ip netns exec "node$i" unshare --pid --fork --kill-child --mount-proc --uts \
    bash -ec 'boot "$@"' boot "$i" "$root" &
  echo $! >"node$i.pid"
done
for i in 2 3 4; do
  for _ in $(seq 100); do (: <>"/dev/tcp/10.77.0.$i/22") 2>/dev/null && break || sleep 0.2; done
done
# ssh finds the user's files through this, not $HOME.
echo "root:*:0:0::$root/home:/bin/bash" >/run/passwd
mount --bind /run/passwd /etc/passwd
echo ready
wait
