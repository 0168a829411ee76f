// The namespace, and the instances in it.

function memberItem({host, version, self}) {
  return el("li", self ? "self" : "", host ? el("code", "", host) : "unnamed", " ", el("span", "dim", [version, self && "(this instance)"].filter(Boolean).join(" ")));
}

onState(({fleet}) => {
  show("#namespace", fleet.namespace);
  show("#members", ...fleet.members.map(memberItem));
});
