package key

import (
	"os"
	"regexp"
	"testing"

	"github.com/seawall/seawall/core/internal/header"
	"github.com/seawall/seawall/core/internal/why"
)

// It takes the names from the source, so that one which is added there is covered.
func TestNoHeaderThatMattersToAPublicPageIsRuledOut(t *testing.T) {
	rules, matter := Rules{Public: true}, 0
	for _, file := range []string{"../header/header.go", "headers.go"} {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, literal := range regexp.MustCompile(`"([A-Z][\w-]*)"`).FindAllStringSubmatch(string(source), -1) {
			for _, name := range []string{literal[1], "X-Shop-" + literal[1], literal[1] + "Shop"} {
				if trait, reason := transportTrait(name, nil); trait == 0 && reason == why.None && !rules.keys(name, header.KindOf(name), false, nil) {
					continue
				}
				matter++
				if !mayMatterToPublic(name) {
					t.Errorf("%s is ruled out", name)
				}
			}
		}
	}
	if matter < 30 {
		t.Errorf("only %d names were found to matter", matter)
	}
}
