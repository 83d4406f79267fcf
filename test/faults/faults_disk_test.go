package faults

import (
	"os"
	"path/filepath"

	"berth/test/faults/history"
	"berth/test/framework/host"
)

// mountDisk puts the folders on one file system of the machine's own, which fillDisk can fill.
func mountDisk(machine *host.Host, folders ...string) {
	machine.Shell(`mkdir /run/disk
		mount -t tmpfs -o size=2g tmpfs /run/disk
		mount --make-private /run/disk
		for folder; do
			mkdir -p -m 700 "$folder" "/run/disk$folder"
			mount --bind "/run/disk$folder" "$folder"
			mount --make-shared "$folder"
		done`, folders...)
}

// fillDisk shrinks the disk first, so that filling it takes little memory.
func fillDisk(machine *host.Host) (repair func()) {
	machine.Shell(`mount -o "remount,size=$(($(df -k --output=used /run/disk | tail -1) + 4096))k" /run/disk
		cat /dev/zero 2>&1 >/run/disk/filler | grep -q 'No space left'`)
	return func() { machine.Shell(`mount -o remount,size=2g /run/disk; rm /run/disk/filler`) }
}

func (s *strike) fillAgentsDisk() (repair func()) {
	// Docker's logs are on another.
	if s.node.Runtime == host.Containerd {
		s.noted.Effects |= history.FillsDisk
	}
	return fillDisk(s.node.Host)
}

// damageState spares the credentials, without which a node must join again.
func (s *strike) damageState(damage func(path string) error) (repair func()) {
	repair = s.killAgent()
	for _, pattern := range []string{
		host.RootDir + "/*.json", host.RootDir + "/sources/*.json", host.RootDir + "/pods/*/*.json", "/var/lib/cni/berth/*.json",
		"/run/berth/ports/*.json", "/run/berth/sandboxes/*/*.json",
	} {
		paths, _ := filepath.Glob(s.node.Path(pattern))
		if s.dice.IntN(3) == 0 {
			continue
		}
		for _, path := range paths {
			s.h.Must(damage(path))
		}
	}
	return repair
}

func truncate(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return os.Truncate(path, info.Size()/2)
}

// holdMounts keeps every mount of the node's pods open, and deletes the node's visitors.
func (s *strike) holdMounts() (repair func()) {
	var held []*os.File
	for _, pattern := range []string{"/run/berth/mounts/*/*", "/run/berth/mounts/*/*/*", "/run/berth/sandboxes/*/net", "/run/berth/sandboxes/*/shm"} {
		paths, _ := filepath.Glob(s.node.Path(pattern))
		for _, path := range paths {
			// A pod may have gone meanwhile.
			if file, err := os.Open(path); err == nil {
				held = append(held, file)
			}
		}
	}
	for _, victim := range s.victims() {
		s.evict(victim)
	}
	return func() {
		for _, file := range held {
			s.h.Must(file.Close())
		}
	}
}
