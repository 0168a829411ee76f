// How often hits were right, by the checks against the origin.

function auditRow(a) {
  const share = (n, tone = "") => el("td", n ? tone : "dim", a.checks ? `${percent(n / a.checks)} (${count(n)})` : "–");
  return el("tr", "", el("td", "", el("code", "", a.route)), el("td", "", count(a.checks)),
    share(a.same), share(a.varies), share(a.outdated), share(a.missed, "urgent"), share(a.perClient, "urgent"), el("td", "dim", count(a.inconclusive)));
}

onState(({audits}) => {
  $("#audits-none").hidden = audits.length > 0;
  $("#audits-table").hidden = audits.length === 0;
  show("#audits", ...audits.map(a => keyed(a.route, auditRow(a))));
});
