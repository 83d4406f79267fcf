package cdi

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// gpus has the shape that nvidia-ctk writes: each GPU by its index and by its UUID, and then all of them.
const gpus = `cdiVersion: 0.5.0
kind: nvidia.com/gpu
containerEdits:
  env: [NVIDIA_VISIBLE_DEVICES=void]
  deviceNodes: [{path: /dev/nvidiactl, hostPath: /dev/null}]
devices:
- {name: "0", containerEdits: {deviceNodes: [{path: /dev/zero}]}}
- {name: "1", containerEdits: {deviceNodes: [{path: /dev/unplugged}]}}
- {name: GPU-aaaa, containerEdits: {deviceNodes: [{path: /dev/zero}]}}
- {name: GPU-bbbb, containerEdits: {deviceNodes: [{path: /dev/unplugged}]}}
- {name: all, containerEdits: {deviceNodes: [{path: /dev/zero}, {path: /dev/unplugged}]}}
`

func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func counts(inventory Inventory) string {
	capacity, allocatable := inventory.Resources()
	return fmt.Sprint(allocatable.Name("nvidia.com/gpu", ""), " of ", capacity.Name("nvidia.com/gpu", ""))
}

func TestEachDeviceCountsOnceHoweverTheFileIsSaved(t *testing.T) {
	for name, content := range map[string]string{"a.yaml": gpus, "a.YML": "\uFEFF# generated\r\n" + strings.ReplaceAll(gpus, "\n", "\r\n")} {
		inventory, err := Specs{Dirs: []string{"/absent", folderWith(t, map[string]string{name: content, "a.yaml.bak": "{", ".a.yaml": "{"})}}.Inventory()
		if err != nil || counts(inventory) != "1 of 2" {
			t.Errorf("%s: got %s, %v", name, counts(inventory), err)
		}
	}
}

func TestALaterFolderWins(t *testing.T) {
	plugged := strings.ReplaceAll(gpus, "/dev/unplugged", "/dev/full")
	inventory, err := Specs{Dirs: []string{folderWith(t, map[string]string{"a.yaml": gpus}), folderWith(t, map[string]string{"a.yaml": plugged})}}.Inventory()
	if err != nil || counts(inventory) != "2 of 2" {
		t.Errorf("got %s, %v", counts(inventory), err)
	}
}

func TestEditsSayWhatIsMissing(t *testing.T) {
	specs := Specs{Dirs: []string{folderWith(t, map[string]string{"a.yaml": gpus})}}
	if edits, err := specs.Edits([]string{"nvidia.com/gpu=0", "nvidia.com/gpu=GPU-aaaa"}); err != nil || len(edits) != 3 || len(edits[0].Env) != 1 {
		t.Errorf("got %+v, %v; want the file's edits once, and then each device's", edits, err)
	}
	for name, want := range map[string]string{"nvidia.com/gpu=1": "is missing its /dev/unplugged", "nvidia.com/gpu=2": "is missing from the files"} {
		if _, err := specs.Edits([]string{name}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestABadFileIsNamedAndCostsTheOthersNothing(t *testing.T) {
	withEdits := func(edits string) string { return "{kind: a.b/c, devices: [{name: x, containerEdits: " + edits + "}]}" }
	for content, want := range map[string]string{
		"{kind: memory}":                          "write it as vendor.com/class",
		"{kind: a.b/c, devicess: []}":             "devicess",
		`{kind: a.b/c, devices: [{name: "a,b"}]}`: "devices[0].name",
		withEdits("{deviceNodes: [null]}"):        "devices[0].containerEdits.deviceNodes",
		withEdits("{env: [A]}"):                   "containerEdits.env",
		withEdits("{mounts: [{hostPath: /a, containerPath: /a, type: tmpfs}]}"): "containerEdits.mounts",
		withEdits("{hooks: [{hookName: never, path: /a}]}"):                     "containerEdits.hooks",
		strings.Repeat("#", maxFileBytes+1):                                     "at most 4 MiB",
	} {
		inventory, err := Specs{Dirs: []string{folderWith(t, map[string]string{"bad.yaml": content, "good.yaml": gpus})}}.Inventory()
		if err == nil || !strings.Contains(err.Error(), "bad.yaml: ") || !strings.Contains(err.Error(), want) || len(inventory) != 1 {
			t.Errorf("%.80s: got %v, %v; want %q", content, inventory, err, want)
		}
	}
}
