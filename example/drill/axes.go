package main

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// roundTicks marks an axis at round numbers, no further than its own value.
type roundTicks float64

func (r roundTicks) Ticks(_, end float64) (ticks []plot.Tick) {
	end = min(end, float64(r))
	step := 1.0
	for i := 0; end/step > 7; i++ {
		step *= [...]float64{2, 2.5, 2}[i%3]
	}
	for v := 0.0; v <= end; v += step {
		ticks = append(ticks, plot.Tick{Value: v, Label: fmt.Sprint(v)})
	}
	return ticks
}

// shading marks faults with grey bands up to top, and names those wide enough.
type shading struct {
	faults []Span
	top    float64
}

func (s shading) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	style := draw.TextStyle{Color: color.Gray{0x55}, Font: sans(7.5), Handler: plot.DefaultTextHandler, XAlign: draw.XCenter}
	for _, f := range s.faults {
		left, right, bottom, top := x(float64(f.From)), x(float64(f.To)), y(0), y(s.top)
		c.FillPolygon(color.Gray{0xec}, []vg.Point{{X: left, Y: bottom}, {X: right, Y: bottom}, {X: right, Y: top}, {X: left, Y: top}})
		if style.Width(f.What) < right-left {
			c.FillText(style, vg.Point{X: (left + right) / 2, Y: top - 9}, f.What)
		}
	}
}
