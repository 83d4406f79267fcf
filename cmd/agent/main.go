// Command agent is berth-agent: it runs the pods of a manifest directory, a URL and an API server on containerd or Docker.
package main

import (
	"context"

	"github.com/spf13/pflag"

	"berth/internal/agent/app"
	"berth/internal/agent/settings"
	"berth/internal/cli"
)

func main() {
	cli.Program{
		Name:       "berth-agent",
		ConfigFile: "/etc/berth/agent.yaml",
		Translate:  settings.FromKubelet,
		Summary:    "runs Kubernetes pods and workloads from a manifest directory, a URL and an API server, on containerd or Docker.",
		Commands: []cli.Command{
			{Args: "[flags]", Summary: "run the agent; stopping it leaves the pods running", Define: withSettings(app.Run)},
			{Name: "reset", Args: "[flags]", Summary: "stop every pod gracefully, and remove all that Berth made on this machine but its volumes", Define: reset, Destructive: true},
			{Name: "halt", Args: "[flags]", Summary: "stop every pod gracefully, and the agent, until its next start; for a shutdown", Define: withSettings(app.Halt), Destructive: true},
			{Name: "join", Args: "URL... [flags]", Summary: "get this node's credentials from Berth's control plane or from Kubernetes", Help: joinHelp, Define: join},
			{Name: "pods", Summary: "list the pods, with what they use and wait for", Define: listPods},
			{Name: "get", Args: "[KIND [NAME]]", Summary: "list the workloads, Services, claims and pods, or print them as JSON or YAML", Help: getHelp, Define: getObjects, Complete: kindNames},
			{Name: "describe", Args: "NAME", Summary: "say what a pod or a workload waits for, and show its timeline or its pods", Help: targetHelp, Define: describePod, Complete: targetNames},
			{Name: "logs", Args: "NAME", Summary: "show a container's output, of a workload that of its newest pod", Help: targetHelp, Define: showLogs, Complete: targetNames},
			{Name: "exec", Args: "NAME -- COMMAND...", Summary: "run a command in a container", Help: targetHelp, Define: execInPod, Complete: targetNames},
			{Name: "debug", Args: "NAME [-- COMMAND...]", Summary: "run a shell or a command from another image in a pod", Help: debugHelp + "\n" + targetHelp, Define: debugPod, Complete: targetNames},
			{Name: "restart", Args: "NAME", Summary: "restart a pod's containers now, roll a workload's pods, or run a Job again", Help: targetHelp, Define: restartPod, Complete: targetNames, Destructive: true},
			{Name: "wait", Args: "[NAME]", Summary: "return once what the manifests now hold runs, or fail and say why not", Help: waitHelp + "\n" + targetHelp, Define: waitForManifests, Complete: targetNames},
			{Name: "run", Args: "cronjob/NAME", Summary: "run a CronJob now, with its output and exit status", Help: runHelp, Define: runCronJob, Complete: targetNames},
			{Name: "volumes", Summary: "list this node's volumes and its trash, with what they hold", Help: volumesHelp, Define: listVolumes},
			{Name: "volumes export", Args: "VOLUME FILE", Summary: "write a volume's data to a tar archive", Help: exportHelp, Define: exportVolume, TakesFiles: true},
			{Name: "volumes import", Args: "CLAIM FILE", Summary: "give a claim the data of a tar archive, or with - of the standard input", Help: giveHelp, Define: importVolume, TakesFiles: true},
			{Name: "volumes restore", Args: "VOLUME", Summary: "give a claim the data of a volume in the trash, or of an orphaned one", Help: giveHelp, Define: restoreVolume},
			{Name: "volumes delete", Args: "VOLUME", Summary: "move a volume to the trash, or remove one from there for good", Help: volumesHelp, Define: deleteVolume, Destructive: true},
			{Name: "validate", Args: "FILE...", Summary: "check manifests as the agent would, without running them", Help: validateHelp, Define: validate, TakesFiles: true, WithoutRoot: true},
			{Name: "doctor", Args: "[flags]", Summary: "check that this machine can run pods, and say what to fix", Help: doctorHelp, Define: withSettings(examine), WithoutRoot: true},
		},
	}.Main()
}

func reset(flags *pflag.FlagSet) cli.Action {
	keepCredentials := flags.Bool("keep-credentials", false, "keep what join wrote, so that the node stays in its cluster")
	return withSettings(func(ctx context.Context, s settings.Settings) error { return app.Reset(ctx, s, *keepCredentials) })(flags)
}

// withSettings makes a command that takes all of the agent's flags.
func withSettings(act func(context.Context, settings.Settings) error) func(*pflag.FlagSet) cli.Action {
	return func(flags *pflag.FlagSet) cli.Action {
		check := settings.Define(flags)
		return func(ctx context.Context, args []string) error {
			s, err := check(args)
			if err != nil {
				return err
			}
			return act(ctx, s)
		}
	}
}
