package podspec

import "testing"

func TestARuleGoesBeforeTheContainersPolicyAndThatBeforeThePods(t *testing.T) {
	rule := func(operator string) string {
		return "restartPolicy: Never, restartPolicyRules: [{action: Restart, exitCodes: {operator: " + operator + ", values: [0, 42]}}]"
	}
	for _, test := range []struct {
		pod, container string
		code           int32
		want           bool
	}{
		{"Always", "", 0, true},
		{"OnFailure", "", 0, false},
		{"OnFailure", "", 1, true},
		{"Always", "restartPolicy: Never", 1, false},
		{"Never", "restartPolicy: OnFailure", 1, true},
		{"Never", rule("In"), 42, true},
		{"Never", rule("In"), 0, true},
		{"Always", rule("In"), 1, false},
		{"Always", rule("NotIn"), 42, false},
		{"Never", rule("NotIn"), 1, true},
	} {
		spec := &defaultedPod(t, "restartPolicy: "+test.pod+", containers: [{name: a, image: a, "+test.container+"}]").Spec
		if got := Restarts(spec, &spec.Containers[0], test.code, test.code != 0); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}

func TestBadRestartRulesAreBlamed(t *testing.T) {
	for fields, want := range map[string]string{
		"restartPolicy: Sometimes": "restartPolicy",
		"restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [1]}}]":         "restartPolicy",
		"restartPolicy: Never, restartPolicyRules: [{action: Restart}]":                           "restartPolicyRules[0].exitCodes",
		"restartPolicy: Never, restartPolicyRules: [{action: Reboot, exitCodes: {operator: in}}]": "restartPolicyRules[0].action restartPolicyRules[0].exitCodes.operator",
	} {
		expectInvalidFields(t, "containers: [{name: a, image: a, "+fields+"}]", "spec.containers[0].", want)
	}
}
