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
var (
	vermilion = color.RGBA{0xd5, 0x5e, 0x00, 0xff}
	blue      = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	between   = []color.Color{
		color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
	}
)

// charts returns the panels of each picture that the report has figures for, by file name.
func (r *Report) charts() map[string][]*plot.Plot {
	charts := map[string][]*plot.Plot{}
	for _, t := range r.Drills {
		switch samples := t.Rows[0].Samples; {
		case len(samples) > 0:
			charts["soak.png"] = []*plot.Plot{
				t.samplePanel("Live heap", "MiB", samples, func(s Sample) float64 { return s.HeapMiB }),
				t.samplePanel("Goroutines", "goroutines", samples, func(s Sample) float64 { return float64(s.Goroutines) }),
				t.loadPanel(),
			}
		case t.Zipf:
			charts["zipf.png"] = append(charts["zipf.png"], t.loadPanel())
		default:
			charts["drills.png"] = append(charts["drills.png"], t.loadPanel())
		}
	}
	return charts
}

// loadPanel shows each row's origin calls over time, with its figures above.
func (t *Table) loadPanel() *plot.Plot {
	top := 1.0
	for _, r := range t.Rows {
		top = max(top, float64(r.Peak))
	}
	p := t.panel(t.Title, "origin calls/s", top)
	for i, r := range t.Rows {
		var points plotter.XYs
		for j, calls := range r.Load {
			points = append(points, plotter.XY{X: float64(j) * float64(r.Step), Y: float64(calls)})
		}
		line := newLine(points, blue)
		if r.Name == "none" {
			line.Color = vermilion
		} else if i < len(t.Rows)-1 {
			line.Color = between[(i+len(between)-1)%len(between)]
		}
		p.Add(line)
		// A low line means little without what visitors got.
		p.Legend.Add(fmt.Sprintf("%s: peak %d/s, P99 %v, %s OK, oldest %.0f s",
			r.Name, r.Peak, r.P99, percent(r.AnsweredShare), float64(r.Oldest)), line)
	}
	p.Y.Max /= 1 - 0.07*float64(len(t.Rows)) // room for the legend
	return p
}

func (t *Table) samplePanel(title, unit string, samples []Sample, value func(Sample) float64) *plot.Plot {
	var points plotter.XYs
	top := 0.0
	for _, s := range samples {
		points, top = append(points, plotter.XY{X: float64(s.At), Y: value(s)}), max(top, value(s))
	}
	p := t.panel(title, unit, top)
	p.Add(newLine(points, blue))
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
