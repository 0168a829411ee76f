// Numbers, times and sizes, as text.

const count = n => n.toLocaleString("en", {maximumFractionDigits: n < 10 ? 1 : 0});
const compact = n => n.toLocaleString("en", {notation: "compact"});
const percent = n => n === null ? "–" : n.toLocaleString("en", {style: "percent", maximumFractionDigits: 1});
const millis = n => n === null ? "–" : n < 1000 ? `${count(n)} ms` : `${count(n / 1000)} s`;
const clock = time => new Date(time).toLocaleTimeString("en-GB");
const date = time => new Date(time).toLocaleString("en-GB", {dateStyle: "medium", timeStyle: "medium"});

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 4);
  return `${count(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const sentence = text => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
