package admin_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/seawall/seawall/core"
	"github.com/seawall/seawall/core/internal/redistest"
	. "github.com/seawall/seawall/core/testdata/apptest" //nolint:revive // The harness is the tests' vocabulary.
)

func TestStateNamesTheNamespaceAndEveryInstanceInIt(t *testing.T) {
	Bubble(t, func(t *testing.T) {
		type member struct {
			Host, Version string
			Self          bool
		}
		const odd = "v2 &=\n<b>"
		server := redistest.Start(t)
		join := func(namespace, version string) *rig {
			return newRig(t, core.Options{Redis: server.Client(), Namespace: namespace, Version: version}, hourly)
		}
		g, leaving := join("production", "v1"), join("production", "v0")
		join("staging", "v3")
		expect := func(want ...member) {
			t.Helper()
			time.Sleep(4 * time.Second)
			fleet := call[struct {
				Fleet struct {
					Namespace string
					Members   []member
				}
			}](g, "GET", "state.json?history=0", "").Fleet
			g.Equal("namespace", fleet.Namespace, "production")
			g.Equal("members", fleet.Members, want)
		}
		host, _ := os.Hostname()
		expect(member{host, "v0", false}, member{host, "v1", true})

		g.Check(leaving.cache.Close())
		join("production", odd)
		expect(member{host, "v1", true}, member{host, odd, false})
	})
}

func TestDiagnosesWhatRedisRefuses(t *testing.T) {
	for rule, tt := range map[string]struct{ finding, evidence, advice string }{
		"-info": {"redis-refuses", "INFO", "Options.MaxRedis"},
		"-time": {"redis-refuses!", "TIME", "ACL"},
	} {
		t.Run(rule, func(t *testing.T) {
			Bubble(t, func(t *testing.T) {
				server := redistest.Real(t)
				server.Do("ACL", "SETUSER", "app", "on", ">secret", "allkeys", "allchannels", "+@all", rule)
				client := server.Proxy().Client(func(o *redis.Options) { o.Username, o.Password = "app", "secret" })
				d := &drill{rig: newRig(t, core.Options{Redis: client}, hourly)}
				f := d.expect(12, tt.finding)[tt.finding]
				d.wantText(strings.Join(f.Evidence, " "), tt.evidence)
				d.wantText(f.Advice, tt.advice)
			})
		})
	}
}
