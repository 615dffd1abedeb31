// The list, its filters and the keyboard. All that is shown follows from the address, so any view can be shared.

const FILTERS = {
  outcome: "Outcome",
  cause: "Cause",
  tag: "Tag",
  label: "Label",
  scorer: "Failing scorer",
  ending: "Error or timeout",
  node: "Node",
  tool: "Tool",
};
const PAGE = 100;
const MOST_OPTIONS = 1000;
const byId = (id) => document.getElementById(id);
const casesById = new Map(data.cases.map((item) => [item.id, item]));

let address = new URLSearchParams();
let filtering = null;
let found = [];
let listed = 0;
let inGrid = 0;

function addressWith(changes) {
  const next = new URLSearchParams(address);
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) next.delete(key);
    else next.set(key, value);
  }
  return `#${next}`;
}

const addressOfCase = (id) => addressWith({ case: id, old: null, new: null });

/** Typing and stepping replace the address, so that the browser's Back leaves them in one go. */
function go(hash, replace = false) {
  try {
    history[replace ? "replaceState" : "pushState"](null, "", hash);
  } catch {
    // JupyterLab shows the page as a blob, which may keep no history. The address then lives in this script alone.
  }
  show(hash);
}

const searchTerms = () => termsOf(address.get("q") ?? "");
const sortOrder = () => Number(address.get("sort"));

function matchingCases() {
  const tests = searchTerms().map((term) => finderOf(term).inCase);
  for (const key of Object.keys(FILTERS)) {
    const wanted = address.get(key);
    if (wanted !== null) tests.push((item) => item[key]?.some((at) => texts[at] === wanted));
  }
  return sorted(data.cases.filter((item) => tests.every((test) => test(item))), sortOrder());
}

function optionName(key, value) {
  return (key === "outcome" ? data.outcomes[value] : key === "cause" ? data.causes[value] : value) ?? value;
}

function addFilter(key) {
  const counts = new Map(key === "outcome" ? Object.keys(data.outcomes).map((outcome) => [outcome, 0]) : []);
  for (const item of data.cases) for (const at of item[key] ?? []) counts.set(texts[at], (counts.get(texts[at]) ?? 0) + 1);
  const options = [...counts].filter(([, count]) => count > 0);
  if (key !== "outcome") options.sort((one, other) => other[1] - one[1]);
  const select = element("select");
  Object.assign(select, { name: key, ariaLabel: FILTERS[key], hidden: options.length === 0 });
  select.add(new Option(`${FILTERS[key]}: any`, ""));
  for (const [value, count] of options.slice(0, MOST_OPTIONS)) {
    select.add(new Option(`${optionName(key, value).slice(0, 100)} (${commas(count)})`, value));
  }
  select.onchange = () => go(addressWith({ [key]: select.selectedIndex ? select.value : null }));
  byId("filters").append(select);
}

function showFilters() {
  for (const select of byId("filters").children) {
    const wanted = address.get(select.name);
    let place = wanted === null ? 0 : [...select.options].findIndex(({ value }, at) => at > 0 && value === wanted);
    if (place < 0) place = select.appendChild(new Option(wanted, wanted)).index;
    select.selectedIndex = place;
    select.classList.toggle("cf-set", place > 0);
    if (place > 0) select.hidden = false;
  }
  byId("search").value = address.get("q") ?? "";
}

function listUpTo(count) {
  for (const item of found.slice(listed, count)) {
    const preview = element("span", "cf-note", texts[item.previews[1]] || texts[item.previews[0]]);
    const link = caseLink(item, element("b", "", item.id), outcomeView(item), preview);
    byId("list").append(element("li", "", link));
    listed++;
  }
  byId("more").hidden = listed === found.length;
}

function gridUpTo(count) {
  const rows = found.slice(inGrid, count).map(gridRow);
  byId("grid").querySelector("tbody").append(...rows);
  inGrid += rows.length;
  byId("more-rows").hidden = inGrid === found.length;
}

function showList() {
  const filters = ["q", ...Object.keys(FILTERS)].map((key) => address.get(key));
  const asked = JSON.stringify([filters, sortOrder()]);
  if (asked === filtering) return;
  [filtering, found, listed, inGrid] = [asked, matchingCases(), 0, 0];
  byId("grid").querySelector("tbody").replaceChildren();
  byId("grid").querySelector("thead tr").replaceChildren(...gridHeadings(sortOrder(), (sort) => go(addressWith({ sort }), true)));
  showFilters();
  byId("list").replaceChildren();
  byId("scroller").scrollTop = 0;
  listUpTo(PAGE);
  const all = counted(data.cases.length, "case");
  byId("count").textContent = found.length === data.cases.length ? `${all}.` : `${commas(found.length)} of ${all}.`;
  byId("clear").hidden = filters.every((value) => value === null);
}

/** With very many repeats not every two are aligned. Then one version falls back on its usual one. */
function chosenRepeats(item) {
  const usual = item.chosen ?? [0, 0];
  const chosen = ["old", "new"].map((key, side) => {
    const place = address.has(key) ? (item.repeats?.[side].indexOf(Number(address.get(key))) ?? -1) : -1;
    return place < 0 ? bestMatch(item.sides[side], usual[side], searchTerms()) : place;
  });
  if (isAligned(item, chosen)) return chosen;
  return address.has("old") && !address.has("new") ? [chosen[0], usual[1]] : [usual[0], chosen[1]];
}

const isAligned = (item, chosen) => !item.aligned || chosen.map((at, side) => item.sides[side][at]).join(" ") in item.aligned;

function chooseRepeat(item, side, repeat) {
  const chosen = chosenRepeats(item);
  chosen[side] = item.repeats[side].indexOf(Number(repeat));
  const [own, other] = side ? ["new", "old"] : ["old", "new"];
  go(addressWith({ [own]: repeat, ...(isAligned(item, chosen) ? {} : { [other]: null }) }), true);
}

function showCase(item) {
  const view = byId("view");
  const parts = caseView(item, chosenRepeats(item), (side, repeat) => chooseRepeat(item, side, repeat));
  view.replaceChildren(...element("div", "", parts).childNodes);
  const [first, folds] = [view.querySelector(".cf-first"), view.querySelectorAll("details")];
  const tools = [
    first && button("Go to the first difference that matters", () => first.scrollIntoView()),
    folds.length > 0 && button("Unfold all", () => folds.forEach((it) => (it.open = true))),
  ];
  view.querySelector(".cf-tools").append(...tools.filter(Boolean));
  for (const term of searchTerms()) showFound(view, term);
}

function showPosition(item) {
  const place = found.indexOf(item);
  byId("list").querySelector("[aria-current]")?.removeAttribute("aria-current");
  byId("position").textContent = place < 0 ? "" : `${commas(place + 1)} of ${commas(found.length)}`;
  byId("previous").disabled = place <= 0;
  byId("next").disabled = place + 1 >= found.length;
  // A shared address may name a case far down the list, and listing all before it would take seconds.
  if (place < 0 || place >= listed + 10 * PAGE) return;
  listUpTo(place + 2);
  const link = byId("list").children[place].firstChild;
  link.ariaCurrent = "true";
  link.scrollIntoView({ block: "nearest" });
}

function show(hash) {
  const before = address.get("case");
  address = new URLSearchParams(hash.slice(1));
  const id = address.get("case");
  const item = casesById.get(id);
  showList();
  const shown = id !== null ? "case" : address.get("view") === "grid" ? "grid" : "summary";
  for (const part of ["summary", "grid", "case"]) byId(part).hidden = part !== shown;
  for (const tab of byId("tabs").children) tab.ariaCurrent = tab.id === `to-${shown}` ? "page" : null;
  if (shown === "grid") gridUpTo(PAGE);
  if (item) showCase(item);
  else byId("view").replaceChildren(id === null ? "" : `These runs have no case "${id}".`);
  showPosition(item);
  if (id !== before) scrollTo(0, 0);
}

function step(by) {
  const next = found[found.indexOf(casesById.get(address.get("case"))) + by];
  if (next) go(addressOfCase(next.id), address.has("case"));
}

/** A link in the list or the grid keeps the filters. One in the summary starts afresh, as from eval_report.html. */
function follow(event) {
  const link = event.target.closest("a[href^='#']") ?? event.target.closest("#grid tbody tr")?.querySelector("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const hash = link.getAttribute("href");
  const asked = new URLSearchParams(hash.slice(1));
  if (link.closest("#list, #grid")) return go(addressOfCase(asked.get("case")));
  if (link.id === "back") return go(addressOfCase(null));
  if (link.closest("#tabs, #home")) return go(addressWith({ case: null, old: null, new: null, view: asked.get("view") }));
  go(link.id === "clear" && address.has("view") ? "#view=grid" : hash);
  // On a narrow screen, the list that has just changed is above the summary.
  if (getComputedStyle(document.querySelector("nav")).position === "static") scrollTo(0, 0);
}

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const inSearch = event.target.matches("input");
  const actions = inSearch
    ? { Enter: () => (event.target.blur(), step(1)), Escape: () => event.target.blur() }
    : { j: () => step(1), k: () => step(-1), "/": () => byId("search").focus(), Escape: () => go(addressOfCase(null)) };
  if (!inSearch && !event.target.matches("select")) Object.assign(actions, { ArrowRight: actions.j, ArrowLeft: actions.k });
  if (!actions[event.key]) return;
  event.preventDefault();
  actions[event.key]();
}

Object.keys(FILTERS).forEach(addFilter);
byId("search").oninput = ({ target }) => go(addressWith({ q: target.value || null }), true);
byId("more").onclick = () => listUpTo(listed + 5 * PAGE);
byId("more-rows").onclick = () => gridUpTo(inGrid + 5 * PAGE);
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
addEventListener("click", follow);
addEventListener("keydown", press);
addEventListener("hashchange", () => show(location.hash));
byId("no-script").remove();
show(location.hash);
