package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// row is a line of a report. A target is how many times better than its peer Berth should be, or 0.
// A miss is reported and fails nothing: a machine's speed is no test's business.
type row struct {
	metric, unit string
	target       float64
}

// figure has three significant digits.
func figure(value float64) string {
	decimals := 0
	if value != 0 {
		decimals = min(max(2-int(math.Floor(math.Log10(math.Abs(value)))), 0), 3)
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

func (s series) cell(unit string) string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return figure(s[0]) + " " + unit
	}
	return fmt.Sprintf("%s %s (%s)", figure(s.median()), unit, figure(s.p99()))
}

// table is Markdown. Its ratios are of the second system's median to the first's.
func (r results) table(rows []row, systems ...string) string {
	line := func(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }
	header := slices.Concat([]string{"Median (p99)"}, systems[:2], []string{"Ratio", "Target"}, systems[2:], []string{"Samples"})
	text := "\n" + line(header...) + strings.Repeat("|---", len(header)) + "|\n"
	for _, row := range rows {
		var cells []string
		for _, system := range systems {
			cells = append(cells, r.of(system, row.metric).cell(row.unit))
		}
		own := r.of(systems[0], row.metric)
		times, ratio, target := r.of(systems[1], row.metric).median()/own.median(), "", ""
		if !math.IsNaN(times) && !math.IsInf(times, 0) {
			ratio = fmt.Sprintf("%.1fx", times)
		}
		if row.target > 0 {
			target = fmt.Sprintf("%gx", row.target)
		}
		if times < row.target {
			target += ", **missed**"
		}
		text += line(slices.Concat([]string{row.metric}, cells[:2], []string{ratio, target}, cells[2:], []string{fmt.Sprint(len(own))})...)
	}
	return text
}

// chart draws the medians as bars, to one scale.
func (r results) chart(rows []row) string {
	const left, barSpace, barHeight, groupHeight, top = 250, 420, 13, 56, 40
	systems, colours := []string{peer, berth, floor}, []string{"#8b949e", "#2f6fd0", "#1a7336"}
	longest := 0.0
	for _, row := range rows {
		for _, system := range systems {
			if median := r.of(system, row.metric).median(); median > longest {
				longest = median
			}
		}
	}
	var svg strings.Builder
	height := top + len(rows)*groupHeight
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 740 %d" width="740" font-family="sans-serif" font-size="12" fill="#1b1f24">`+"\n", height)
	fmt.Fprintf(&svg, `<rect width="740" height="%d" fill="#fff"/><text x="10" y="22">Median seconds; shorter is better</text>`+"\n", height)
	for i, name := range []string{peer, berth, "Bare runtime calls"} {
		fmt.Fprintf(&svg, `<rect x="%d" y="12" width="12" height="12" fill="%s"/><text x="%d" y="22">%s</text>`+"\n", left+110*i, colours[i], left+110*i+17, name)
	}
	for i, row := range rows {
		y := top + i*groupHeight
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+barHeight+4, row.metric)
		for j, system := range systems {
			if samples := r.of(system, row.metric); len(samples) > 0 {
				width, y := barSpace*samples.median()/longest, y+j*(barHeight+2)
				fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
					left, y, width, barHeight, colours[j], left+width+5, y+barHeight-2, figure(samples.median()))
			}
		}
	}
	return svg.String() + "</svg>\n"
}
