// The table of routes.

function routeRow(r, findings) {
  const finding = findings.find(f => f.route === r.name);
  const cells = [count(r.reads), percent(r.hitRate), count(r.origin), millis(r.originMs), ...[r.errors, r.notFound, r.stale, r.bypassed, r.shed].map(count),
    r.limit ? count(r.limit) : "none", count(r.queued), r.queued ? millis(r.waitMs) : "0"];
  return el("tr", finding && tone(finding), el("td", "", el("code", "", r.name)), ...cells.map(text => el("td", text === "0" || text === "none" ? "dim" : "", text)));
}

onState(({routes, findings}) => show("#routes", ...routes.map(r => keyed(r.name, routeRow(r, findings)))));
