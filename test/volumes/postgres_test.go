package volumes

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"berth/test/framework/host"
	"berth/test/framework/postgres"
)

// test/vm has the reboot, and lets the CronJob come due.
func TestPostgreSQLKeepsEveryCommittedRow(t *testing.T) {
	onCluster(t, func(c *cluster) {
		h := c.h
		committed := func() string {
			rows, _ := os.ReadFile(h.Dir + "/committed")
			return string(rows)
		}
		// It first waits for new rows, which show that the database is back under its name.
		check := func() {
			h.T.Helper()
			c.Kubectl("rollout", "status", "statefulset/db")
			before := len(strings.Fields(committed()))
			h.Eventually(func() error {
				if now := len(strings.Fields(committed())); now < before+3 {
					return fmt.Errorf("the writer has committed %d rows, and before %d", now, before)
				}
				return nil
			})
			postgres.ExpectRows(h, committed(), c.Kubectl("exec", "db-0", "--", "psql", "-h", "127.0.0.1", "-tAc", "select id from rows"))
		}
		c.Kubectl("cordon", "b")
		c.apply(postgres.Application(h.Registry.PushImage("postgres:1", postgres.Image(h)), h.Dir))
		c.pods.Await("writer", host.IsReady)
		check()
		c.Kubectl("uncordon", "b")

		c.Kubectl("delete", "pod", "db-0")
		check()
		c.Kubectl("rollout", "restart", "statefulset/db")
		check()
		c.Kubectl("delete", "pod", "db-0", "--wait=false")
		c.Stop(syscall.SIGKILL)
		c.a.Agent.Crash(c.Start)
		c.Kubectl("delete", "pod", "db-0", "--ignore-not-found")
		check()

		// This is the manual's recipe.
		c.Kubectl("scale", "statefulset/db", "--replicas=0")
		c.Kubectl("wait", "--for=delete", "pod/db-0")
		volumes(c.a, "export", "default/data-db-0", h.Dir+"/db.tar")
		c.KubectlWith(volumes(c.b, "import", "default/data-db-0", h.Dir+"/db.tar"), "replace", "--force", "-f", "-")
		c.Kubectl("scale", "statefulset/db", "--replicas=1")
		host.Equal(h, "the node", c.pods.Await("db-0", host.IsReady).Spec.NodeName, "b")
		check()

		before := committed()
		c.Kubectl("cordon", "b")
		c.Kubectl("create", "job", "now", "--from=cronjob/dump")
		c.Kubectl("wait", "--for=condition=Complete", "job/now")
		postgres.ExpectRows(h, before, c.a.Run("cat", c.dataOf("dumps")+"/last.sql"))
	})
}
