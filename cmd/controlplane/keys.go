package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"berth/controlplane"
	"berth/internal/cli"
)

func rotateKey(flags *pflag.FlagSet) cli.Action {
	overlap := flags.Duration("overlap", 25*time.Hour, "with tokens: how long those of earlier keys go on working; pods get new ones within a day, and 0 revokes all at once")
	return onServer("KEY", func(ctx context.Context, admin controlplane.Admin, r request) error {
		wanted := controlplane.Rotation{Target: controlplane.RotationTarget(r.argument), Overlap: *overlap}
		if *overlap < 0 || flags.Changed("overlap") && r.argument != "tokens" {
			return cli.Misuse(errors.New("--overlap is only for tokens, and must not be negative"))
		}
		result, err := admin.Rotate(ctx, wanted)
		if err != nil {
			return err
		}
		done := map[string]string{
			"secrets": fmt.Sprintf("Secrets have a new key. %d were encrypted again.", result.Secrets),
			"tokens":  fmt.Sprintf("Tokens have a new key. Those of earlier keys stop working at %s.", time.Now().Add(*overlap).Format(time.RFC3339)),
			"admin":   "admin.kubeconfig is new on every server, and no earlier copy works.",
		}
		return printLine(done[r.argument] + " Save a new backup, and renew any copy of " + controlplane.KeysFolder(r.dataDir) + ".")
	})(flags)
}
