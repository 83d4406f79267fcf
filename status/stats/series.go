package stats

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
)

// Series are samples in Prometheus' text format, in which those of one name stand together.
// They are written directly, as a registry's objects for a full node would be several times the agent's heap.
type Series struct {
	// timestamp ends each line, and is "" for none.
	timestamp string
	names     []string
	families  map[string]*bytes.Buffer
}

// ContentType is that of the format.
const ContentType = "text/plain; version=0.0.4; charset=utf-8"

func newSeries(at time.Time) *Series {
	s := &Series{families: map[string]*bytes.Buffer{}}
	if !at.IsZero() {
		s.timestamp = " " + strconv.FormatInt(at.UnixMilli(), 10)
	}
	return s
}

// labels are pairs of NAME="VALUE", with commas between them.
type labels string

// with returns one more. Its value may be any text.
func (l labels) with(name, value string) labels {
	if l != "" {
		l += ","
	}
	value = strings.ToValidUTF8(value, "\uFFFD")
	value = strings.ReplaceAll(value, `\`, `\\`)
	value = strings.ReplaceAll(value, `"`, `\"`)
	value = strings.ReplaceAll(value, "\n", `\n`)
	return l + labels(name+`="`+value+`"`)
}

func (s *Series) gauge(name, help string, of labels, value float64) {
	s.writeLine(s.family(name, "gauge", help), name, of, value)
}

func (s *Series) counter(name, help string, of labels, value float64) {
	s.writeLine(s.family(name, "counter", help), name, of, value)
}

// histogram takes how many observations were at most each bound.
func (s *Series) histogram(name, help string, of labels, bounds []float64, within []uint64, total uint64, sum float64) {
	family := s.family(name, "histogram", help)
	for i, bound := range bounds {
		s.writeLine(family, name+"_bucket", of.with("le", formatNumber(bound)), float64(within[i]))
	}
	s.writeLine(family, name+"_bucket", of.with("le", "+Inf"), float64(total))
	s.writeLine(family, name+"_sum", of, sum)
	s.writeLine(family, name+"_count", of, float64(total))
}

func (s *Series) family(name, kind, help string) *bytes.Buffer {
	if s.families[name] == nil {
		s.names = append(s.names, name)
		s.families[name] = bytes.NewBufferString("# HELP " + name + " " + help + "\n# TYPE " + name + " " + kind + "\n")
	}
	return s.families[name]
}

func (s *Series) writeLine(family *bytes.Buffer, name string, of labels, value float64) {
	if of != "" {
		name += "{" + string(of) + "}"
	}
	family.WriteString(name + " " + formatNumber(value) + s.timestamp + "\n")
}

func formatNumber(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }

// Encode writes them all.
func (s *Series) Encode(to io.Writer) error {
	for _, name := range s.names {
		if _, err := to.Write(s.families[name].Bytes()); err != nil {
			return fmt.Errorf("writing the series: %w", err)
		}
	}
	return nil
}

func unixSeconds(at time.Time) float64 { return float64(at.UnixMilli()) / 1000 }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
