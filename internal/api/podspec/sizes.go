package podspec

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A size below these has the wrong unit, or none. No runtime starts a container in so little memory.
const (
	minMemoryBytes  = 64 << 10
	minStorageBytes = 1 << 10
)

// checkSizes finds the sizes that are valid and cannot be meant, such as 128m of memory.
func (f *Findings) checkSizes(at *field.Path, spec *v1.PodSpec) {
	for at, container := range containersAt(at, spec) {
		for _, name := range []v1.ResourceName{v1.ResourceMemory, v1.ResourceEphemeralStorage} {
			limit, request := container.Resources.Limits[name], container.Resources.Requests[name]
			if mistake, found := unitMistake(name, limit); found {
				finding := fmt.Sprintf("%s is too small: %s", at.Child("resources", "limits").Key(string(name)), mistake)
				if name == v1.ResourceMemory {
					f.Refusals = append(f.Refusals, finding)
				} else {
					f.Warnings = append(f.Warnings, finding)
				}
			}
			// A request defaults to the limit.
			if mistake, found := unitMistake(name, request); found && !request.Equal(limit) {
				f.Warnings = append(f.Warnings, fmt.Sprintf("%s is too small: %s", at.Child("resources", "requests").Key(string(name)), mistake))
			}
		}
	}
	for i, volume := range spec.Volumes {
		if volume.EmptyDir == nil || volume.EmptyDir.SizeLimit == nil {
			continue
		}
		if mistake, found := unitMistake(v1.ResourceEphemeralStorage, *volume.EmptyDir.SizeLimit); found {
			f.Warnings = append(f.Warnings, fmt.Sprintf("%s is too small: %s", at.Child("volumes").Index(i).Child("emptyDir", "sizeLimit"), mistake))
		}
	}
}

// unitMistake says what was probably meant by an amount of memory or storage that is too small for any use.
func unitMistake(name v1.ResourceName, size resource.Quantity) (mistake string, found bool) {
	least := map[v1.ResourceName]int64{v1.ResourceMemory: minMemoryBytes, v1.ResourceEphemeralStorage: minStorageBytes}[name]
	if size.Sign() <= 0 || size.CmpInt64(least) >= 0 {
		return "", false
	}
	switch milli := size.MilliValue(); {
	case milli%1000 != 0:
		return fmt.Sprintf("%s means %g bytes, as m stands for thousandths; %dMi was probably meant", &size, float64(milli)/1000, milli), true
	case size.Format == resource.DecimalSI && size.Value()%1000 != 0 && size.Value() >= 32:
		return fmt.Sprintf("%s means bytes; %dMi was probably meant", &size, size.Value()), true
	}
	// What was written is lost: 2000m reads as 2.
	return fmt.Sprintf("it comes to %d bytes; write it with the unit Mi or Gi", size.Value()), true
}
