package admin

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/seawall/seawall/core/internal/diagnose"
)

const (
	maxEpisodes    = 50
	linesPerMinute = 10
	lull           = 30 * time.Second // a failure that returns sooner is the same episode
)

// An episode is a finding over time, with the evidence from when it was plainest.
type episode struct {
	diagnose.Finding
	Since time.Time `json:"since"`
	Until time.Time `json:"until"` // when it last held
	over  bool
}

// A journal remembers and logs the changes in a diagnosis, since whoever was
// woken by a failure may arrive after its end.
type journal struct {
	log      *slog.Logger
	episodes []episode // the newest first
	minute   time.Time
	lines    int // in that minute
}

func (j *journal) record(now time.Time, findings []diagnose.Finding) {
	for _, f := range findings {
		at := slices.IndexFunc(j.episodes, func(e episode) bool { return !e.over && e.Kind == f.Kind && e.Route == f.Route })
		if at < 0 {
			j.episodes = slices.Insert(j.episodes, 0, episode{Finding: f, Since: now, Until: now})
			j.tell(now, f)
			continue
		}
		e := &j.episodes[at]
		worse := f.Urgent && !e.Urgent
		if worse {
			j.tell(now, f)
		}
		// A window after the start, the figures are of the failure alone.
		if worse || f.Urgent == e.Urgent && now.Sub(e.Since) < diagnose.Window*time.Second {
			e.Finding = f
		}
		e.Until = now
	}

	for i := range j.episodes {
		if e := &j.episodes[i]; !e.over && now.Sub(e.Until) >= lull {
			e.over = true
			j.write(now, slog.LevelInfo, "seawall: diagnosis: over", e.Finding, "lasted", e.Until.Sub(e.Since).Round(time.Second))
		}
	}
	for len(j.episodes) > maxEpisodes {
		stalest := slices.MinFunc(j.episodes, func(a, b episode) int { return a.Until.Compare(b.Until) })
		at := slices.IndexFunc(j.episodes, func(e episode) bool { return e.Until.Equal(stalest.Until) })
		j.episodes = slices.Delete(j.episodes, at, at+1)
	}
}

func (j *journal) tell(now time.Time, f diagnose.Finding) {
	level := slog.LevelInfo
	if f.Urgent {
		level = slog.LevelWarn
	}
	j.write(now, level, "seawall: diagnosis: "+f.Title, f, "evidence", strings.Join(f.Evidence, " "), "advice", f.Advice)
}

func (j *journal) write(now time.Time, level slog.Level, message string, f diagnose.Finding, attrs ...any) {
	if now.Sub(j.minute) >= time.Minute {
		j.minute, j.lines = now, 0
	}
	j.lines++
	if j.lines <= linesPerMinute {
		j.log.Log(context.Background(), level, message, append([]any{"kind", f.Kind, "route", f.Route}, attrs...)...)
	}
}
