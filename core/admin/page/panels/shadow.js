// What the routes in shadow would have done.

const share = (part, whole) => percent(whole ? part / whole : null);

function shadowRow(s) {
  const advice = s.advice || (s.reads < 100 ? "Too few reads so far." : "No change would gain much. Take Policy.Shadow out to turn it on.");
  return el("tr", "", el("td", "", el("code", "", s.route)),
    el("td", "", count(s.reads), s.dropped ? el("span", "dim", ` (${count(s.dropped)} left out)`) : ""),
    el("td", "", share(s.hits, s.reads)),
    el("td", "", `${share(s.savedMs, s.originMs)} of ${millis(s.originMs)}`),
    el("td", s.wrong ? "urgent" : "dim", s.wrong ? `${share(s.wrong, s.hits)} (${count(s.wrong)})` : "0"),
    el("td", "prose", ...withOptions(advice), s.wrong && !advice.includes(s.differs[0]) ? ` What differed: ${s.differs.join(", ")}.` : ""));
}

onState(({shadows}) => {
  $("#shadow").hidden = shadows.length === 0;
  show("#shadows", ...shadows.map(s => keyed(s.route, shadowRow(s))));
});
