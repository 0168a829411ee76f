// How a finding looks, wherever it is shown.

const tone = finding => finding.urgent ? "urgent" : "holding";

// withOptions sets the names of options in a text as code.
const withOptions = text => text.split(/((?:Policy|Origin|Options)\.[A-Z]\w+)/).map((part, i) => i % 2 ? el("code", "", part) : part);

function findingCard(f) {
  return el("article", `card finding ${tone(f)}`,
    el("h3", "", f.title, " ", f.route && el("code", "", f.route)),
    el("ul", "", ...f.evidence.map(line => el("li", "", line))),
    el("p", "", el("b", "", "What helps. "), ...withOptions(f.advice)));
}
