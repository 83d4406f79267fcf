package bench

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"berth/test/cmd/simnodes/report"
)

// probe writes the time to a pod, for its agent to tell how long that took to arrive.
func (f *fleet) probe(pod string) (sent int64, err error) {
	sent = time.Now().UnixNano()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, report.SentAnnotation, strconv.FormatInt(sent, 10))
	_, err = f.client.CoreV1().Pods(metav1.NamespaceDefault).Patch(f.T.Context(), pod, types.MergePatchType, patch, metav1.PatchOptions{})
	return sent, err
}

// recordDelays fails the test unless every probe arrives.
func (f *fleet) recordDelays(record recorder, metric string, probes []int64) {
	delays := map[int64]time.Duration{}
	f.Eventually(func() error {
		for _, node := range f.report() {
			maps.Copy(delays, node.Delays)
		}
		for _, sent := range probes {
			if _, arrived := delays[sent]; !arrived {
				return fmt.Errorf("the write of %s has not reached its agent", time.Unix(0, sent))
			}
		}
		return nil
	})
	for _, sent := range probes {
		record(metric, delays[sent].Seconds()*1000)
	}
}

// checkWatches compares what each agent has heard with what the store holds.
func (f *fleet) checkWatches() error {
	stored, err := f.client.CoreV1().Pods(metav1.NamespaceDefault).List(f.T.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	nodes := f.report()
	for _, pod := range stored.Items {
		if heard := nodes[pod.Spec.NodeName].Versions[pod.Name]; heard != pod.ResourceVersion {
			return fmt.Errorf("%s has pod %s at version %q, and the store at %s", pod.Spec.NodeName, pod.Name, heard, pod.ResourceVersion)
		}
	}
	return nil
}
