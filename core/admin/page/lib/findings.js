// How a finding looks, wherever it is shown.

const tone = finding => finding.urgent ? "urgent" : "holding";

function findingCard(f) {
  const advice = f.advice.split(/((?:Policy|Origin|Options)\.[A-Z]\w+)/).map((text, i) => i % 2 ? el("code", "", text) : text);
  return el("article", `card finding ${tone(f)}`,
    el("h3", "", f.title, " ", f.route && el("code", "", f.route)),
    el("ul", "", ...f.evidence.map(line => el("li", "", line))),
    el("p", "", el("b", "", "What helps. "), ...advice));
}
