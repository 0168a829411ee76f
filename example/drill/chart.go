package main

import (
	"errors"
	"fmt"
	"image/color"
	"math"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// These are Okabe and Ito's colours, which colour-blind readers can tell apart.
var colors = map[setup]color.RGBA{
	plainCache: {0xd5, 0x5e, 0x00, 0xff},
	defaults:   {0x00, 0x72, 0xb2, 0xff},
	tuned:      {0x00, 0x9e, 0x73, 0xff},
}

// draw writes a PNG file with a panel for each drill, and two more for a soak.
func (r *Report) draw(name string) error {
	var panels []*plot.Plot
	for _, t := range r.Drills {
		panels = append(panels, t.loadPanel(r.Capacity))
		if samples := t.Rows[0].Samples; len(samples) > 0 {
			panels = append(panels,
				t.samplePanel("Live heap", "MiB", samples, func(s Sample) float64 { return s.HeapMiB }),
				t.samplePanel("Goroutines", "goroutines", samples, func(s Sample) float64 { return float64(s.Goroutines) }))
		}
	}
	return save(name, panels, fmt.Sprintf("%s, %s, %s. The dashed line is the database's capacity: %s pages a second.",
		r.Machine, r.Redis, r.Database, count(r.Capacity)))
}

// loadPanel shows each row's origin calls over time, with its figures above.
func (t *Table) loadPanel(capacity int) *plot.Plot {
	top := capacity
	for _, r := range t.Rows {
		top = max(top, r.PeakCalls)
	}
	p := t.panel(t.Title, "origin calls/s", float64(top))
	level := plotter.NewFunction(func(float64) float64 { return float64(capacity) })
	level.LineStyle = draw.LineStyle{Color: color.Gray{0x44}, Width: 0.7, Dashes: []vg.Length{3, 3}}
	p.Add(level)
	for _, r := range t.Rows {
		var points plotter.XYs
		for i, calls := range r.Load {
			points = append(points, plotter.XY{X: float64(i) * loadStep.Seconds(), Y: float64(calls)})
		}
		line := newLine(points, colors[r.Setup])
		p.Add(line)
		// A low line means little without what visitors got.
		p.Legend.Add(fmt.Sprintf("%s: %v of bystanders, %v of pages, peak waiting %s", r.Setup, r.Bystanders, r.Pages, count(r.PeakWaiting)), line)
	}
	p.Y.Max /= 1 - 0.08*float64(len(t.Rows)) // room for the legend
	return p
}

func (t *Table) samplePanel(title, unit string, samples []Sample, value func(Sample) float64) *plot.Plot {
	var points plotter.XYs
	top := 0.0
	for _, s := range samples {
		points, top = append(points, plotter.XY{X: float64(s.At), Y: value(s)}), max(top, value(s))
	}
	p := t.panel(title, unit, top)
	p.Add(newLine(points, colors[defaults]))
	return p
}

// panel returns empty axes for values up to top, with the drill's faults shaded.
func (t *Table) panel(title, unit string, top float64) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, "seconds", unit
	p.Title.TextStyle.Font, p.Title.Padding = sans(13), 6
	for _, style := range []*draw.TextStyle{
		&p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label,
	} {
		style.Font = sans(9.5)
	}
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs, p.Legend.ThumbnailWidth = true, true, 4, 14
	p.Legend.TextStyle.Font, p.Legend.Padding = sans(9), 2
	p.Y.Min, p.Y.Max = 0, 1.15*top
	p.X.Tick.Marker, p.Y.Tick.Marker = roundTicks(math.Inf(1)), roundTicks(p.Y.Max)

	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, color.Gray{0xdd}
	p.Add(shading{t.Faults, p.Y.Max}, grid)
	return p
}

func newLine(points plotter.XYs, c color.Color) *plotter.Line {
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: c, Width: 1.4}}
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}

// save draws panels, two to a line, into a PNG file.
func save(name string, panels []*plot.Plot, caption string) error {
	const width, height, footer = 410, 230, 18
	cols := min(len(panels), 2)
	tiles := draw.Tiles{Cols: cols, Rows: (len(panels) + cols - 1) / cols, PadX: 18, PadY: 14, PadTop: 8, PadLeft: 8, PadRight: 14, PadBottom: footer}
	image := vgimg.NewWith(vgimg.UseWH(vg.Length(cols*width), vg.Length(tiles.Rows*height+footer)), vgimg.UseDPI(144))
	canvas := draw.New(image)
	for i, p := range panels {
		p.Draw(tiles.At(canvas, i%cols, i/cols))
	}
	canvas.FillText(draw.TextStyle{Color: color.Gray{0x66}, Font: sans(8), Handler: plot.DefaultTextHandler}, vg.Point{X: 8, Y: 5}, caption)

	file, err := os.Create(name)
	if err != nil {
		return err
	}
	_, err = vgimg.PngCanvas{Canvas: image}.WriteTo(file)
	return errors.Join(err, file.Close())
}
