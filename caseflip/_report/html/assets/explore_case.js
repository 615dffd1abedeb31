// One case, in the same elements as case.html. Users' text only ever goes in as text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const { texts } = data;

function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children.flat(Infinity)) if (child) made.append(child);
  return made;
}

const commas = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${commas(number)} ${noun}${number === 1 ? "" : "s"}`;
const button = (words, action) => Object.assign(element("button", "", words), { onclick: action });
const fold = (classes, summary, ...content) => element("details", classes, element("summary", "", summary), content);

function entryAt(place) {
  const [failed, ...parts] = data.entries[place];
  const [kind, name, heading, node, where, ...flat] = parts.map((at) => texts[at]);
  const fields = [];
  for (let at = 0; at < flat.length; at += 2) fields.push([flat[at], flat[at + 1]]);
  const subject = JSON.stringify([kind, name, failed]);
  return { failed, kind, heading, node, where, fields, subject, content: subject + parts.slice(5) };
}

// The rules and their numbers are those of case/marks.py.
const WORD = /[\u3040-\u9fff]|(?:(?![\u3040-\u9fff])[\p{L}\p{N}_])+|\s+|./gsu;
const MOST_PAIRS = 1_000_000;
const LEAST_SHARED = 0.4;
const LONGEST_STRETCH = 700;
const KEPT = 250;
const FIRST_FIELDS = 8;
const LEAST_FOLDED = 3;

/** For each of `words`, whether it is in their longest common subsequence with `others`. */
function sharedWords(words, others) {
  const shortest = Math.min(words.length, others.length);
  let start = 0;
  let end = 0;
  while (start < shortest && words[start] === others[start]) start++;
  while (end < shortest - start && words.at(-1 - end) === others.at(-1 - end)) end++;
  const shared = words.map((_, at) => at < start || at >= words.length - end);
  const [own, theirs] = [words, others].map((list) => list.slice(start, list.length - end));
  if (own.length * theirs.length > MOST_PAIRS) return shared;
  const best = Array.from({ length: own.length + 1 }, () => new Uint32Array(theirs.length + 1));
  for (let at = own.length - 1; at >= 0; at--) {
    for (let to = theirs.length - 1; to >= 0; to--) {
      const matched = own[at] === theirs[to] ? best[at + 1][to + 1] + own[at].length : 0;
      best[at][to] = Math.max(matched, best[at + 1][to], best[at][to + 1]);
    }
  }
  for (let at = 0, to = 0; at < own.length && to < theirs.length; ) {
    if (own[at] === theirs[to] && best[at][to] === best[at + 1][to + 1] + own[at].length) {
      shared[start + at++] = true;
      to++;
    } else if (best[at][to] === best[at + 1][to]) at++;
    else to++;
  }
  return shared;
}

/** The stretches of `text`, each with whether it differs from `other`. */
function stretches(text, other) {
  if (other === undefined || text === other) return [[text, other === undefined]];
  const words = text.match(WORD) ?? [];
  const shared = sharedWords(words, other.match(WORD) ?? []);
  const sharedLength = words.reduce((sum, word, at) => sum + (shared[at] ? word.length : 0), 0);
  if (sharedLength < LEAST_SHARED * Math.min(text.length, other.length)) return [[text, true]];
  const found = [];
  words.forEach((word, at) => {
    const marked = !shared[at] || (!word.trim() && shared[at - 1] === false && shared[at + 1] === false);
    if (found.at(-1)?.[1] === marked) found.at(-1)[0] += word;
    else found.push([word, marked]);
  });
  return found;
}

function stretch([text, marked]) {
  const shown = (part) => (marked ? element("mark", "", part) : part);
  const letters = text.length > LONGEST_STRETCH ? Array.from(text) : [];
  if (letters.length <= LONGEST_STRETCH) return shown(text);
  const [head, tail] = [letters.slice(0, KEPT), letters.slice(-KEPT)].map((part) => shown(part.join("")));
  const middle = letters.slice(KEPT, -KEPT);
  return [head, fold("", `${commas(middle.length)} more characters`, middle.join("")), tail];
}

function fieldsOf(entry, other) {
  const theirs = new Map((other?.subject === entry.subject ? other : entry).fields);
  const [shown, rest] = [[], []];
  entry.fields.forEach(([label, text], at) => {
    const isShown = at < FIRST_FIELDS || entry.fields.length <= FIRST_FIELDS + 2 || theirs.get(label) !== text;
    const value = element("div", label ? "cf-text" : "cf-text cf-whole", stretches(text, theirs.get(label)).map(stretch));
    (isShown ? shown : rest).push([label && element("div", "cf-label", label), value]);
  });
  const folded = rest.length > 0 && fold("", counted(rest.length, "more field"), element("div", "cf-fields", rest));
  return element("div", "cf-fields", shown, folded);
}

function entryView(entry, { other, side, where = entry.where } = {}) {
  const heading = element(
    "div",
    "cf-heading",
    side !== undefined && element("span", "cf-side", data.names[side]),
    element("b", "", entry.heading),
    " ",
    element("span", "cf-note", stretch([where, other?.content === entry.content])),
  );
  const classes = ["cf-entry", `cf-${entry.kind}`, ["cf-old", "cf-new"][side], entry.failed && "cf-failed"];
  return element("div", classes.filter(Boolean).join(" "), heading, fieldsOf(entry, other));
}

function rowView({ sides, same }, isFirst) {
  if (same) {
    const [old, now] = sides;
    const where = now.where + (old.node === now.node ? "" : `, was ${old.node}`);
    return element("div", "cf-row cf-same", entryView(now, { where }));
  }
  const flag = isFirst && element("div", "cf-flag", "The first difference that matters");
  const views = sides.map((entry, side) =>
    entry ? entryView(entry, { other: sides[1 - side], side }) : element("div", "cf-nothing"),
  );
  return element("div", `cf-row cf-differs${isFirst ? " cf-first" : ""}`, flag, views);
}

/** `lists` holds the places of one list of entries or of two, and `signs` how those two align. */
function rowsOf(lists, signs) {
  const [old, now = old] = lists.map((at) => data.lists[at].map(entryAt).values());
  if (lists.length === 1) return Array.from(old, (entry) => ({ sides: [entry, entry], same: true }));
  return Array.from(signs, (sign) => ({
    sides: [sign === "+" ? null : old.next().value, sign === "-" ? null : now.next().value],
    same: sign === "=",
  }));
}

function transcriptView(rows, first) {
  const anyDiffers = rows.some((row) => !row.same);
  const isFar = (at) => anyDiffers && [-1, 0, 1].every((by) => rows[at + by]?.same ?? true);
  const views = [];
  for (let start = 0, end; start < rows.length; start = end) {
    for (end = start + 1; end < rows.length && isFar(end) === isFar(start); ) end++;
    const own = rows.slice(start, end).map((row, at) => rowView(row, start + at === first));
    const folds = isFar(start) && own.length >= LEAST_FOLDED;
    views.push(folds ? fold("cf-equal", `${commas(own.length)} equal entries`, own) : own);
  }
  return views;
}

function outcomeOf(item) {
  const outcomes = item.outcome.map((at) => texts[at]);
  return outcomes.includes("worsened") ? "worsened" : outcomes[0];
}

function outcomeView(item) {
  const outcome = outcomeOf(item);
  const view = element("span", "cf-outcome", data.outcomes[outcome]);
  view.dataset.outcome = outcome;
  return view;
}

function editView({ title, lines }) {
  const looks = { "-": "cf-removed", "+": "cf-added" };
  return fold("", title, element("div", "cf-patch", lines.map((line) => element("div", looks[line[0]], line))));
}

function repeatPicker(item, side, chosen, choose) {
  const picker = element("select");
  picker.ariaLabel = `Repeat of ${data.names[side]}`;
  item.sides[side].forEach((result, at) => {
    const repeat = item.repeats[side][at];
    const rerun = at >= (item.firstPass?.[side] ?? Infinity) ? ", a rerun" : "";
    picker.add(new Option(`repeat ${repeat}${rerun}: ${texts[data.results[result][0]]}`, repeat, false, at === chosen));
  });
  picker.onchange = () => choose(side, picker.value);
  return picker;
}

/** `chosen` holds the place of the repeat to show in each version, and `choose(side, repeat)` asks for another. */
function caseView(item, chosen, choose) {
  const ran = [0, 1].filter((side) => item.sides[side].length > 0);
  const places = ran.map((side) => item.sides[side][chosen[side]]);
  const [factSigns, signs, first] = data.alignments[item.aligned?.[places.join(" ")]] ?? [];
  const rows = (part, its) => (ran.length ? rowsOf(places.map((at) => data.results[at][part]), its) : []);
  const facts = (found) => element("div", "cf-facts", found.map((row) => rowView(row)));
  const names = ran.map((side) => {
    const picker = item.sides[side].length > 1 && repeatPicker(item, side, chosen[side], choose);
    return element("div", ["cf-old", "cf-new"][side], data.names[side], picker);
  });
  return [
    element("div", "cf-title", element("span", "cf-text", item.id), " ", outcomeView(item)),
    item.notes?.map((at) => element("p", "", texts[at])),
    item.short && element("p", "cf-worse", "Its transcripts are left out, to keep this file small. See caseflip show."),
    data.edits.filter(({ node }) => ran.length === 2 && item.node?.some((at) => texts[at] === node)).map(editView),
    facts(rowsOf([item.about])),
    element("div", "cf-row cf-names", names),
    facts(rows(1, factSigns)),
    element("div", "cf-tools"),
    transcriptView(rows(2, signs), first),
  ];
}
