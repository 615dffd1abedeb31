// The search. It looks in a case's own text, and never in our headings and notes around it.

// In these kinds of entry, the name and the labels are the user's too: tools, arguments and keys of the state.
const NAMED_BY_THE_USER = ["call", "result", "write"];
const OWN_FACTS = ["Answer", "Observed"];
const finders = new Map();
let lowered;

/** Words, and phrases in quotes. A phone or a word processor makes curly ones. */
function termsOf(query) {
  const found = query.toLowerCase().replace(/[“”]/g, '"').matchAll(/"([^"]*)"?|\S+/g);
  return Array.from(found, ([word, phrase]) => evenly(phrase ?? word).trim()).filter(Boolean);
}

const evenly = (text) => text.toLowerCase().replace(/\s+/g, " ");

/** Each text is searched once, however many cases hold it. */
function finderOf(term) {
  if (finders.size > 20) finders.clear();
  if (finders.has(term)) return finders.get(term);
  lowered ??= texts.map(evenly);
  const inText = lowered.map((text) => text.includes(term));
  const inEntry = data.entries.map(([, kind, name, , , , ...fields]) => {
    const isNamed = NAMED_BY_THE_USER.includes(texts[kind]);
    return (isNamed && inText[name]) || fields.some((at, part) => (isNamed || part % 2) && inText[at]);
  });
  const inList = (list) => data.lists[list].some((at) => inEntry[at]);
  const inFacts = (list) => data.lists[list].some((at) => inEntry[at] && OWN_FACTS.includes(texts[data.entries[at][2]]));
  const inResult = data.results.map(([, facts, story, remarks]) => inText[remarks] || inFacts(facts) || inList(story));
  const inCase = (item) =>
    evenly(item.id).includes(term) || inList(item.about) || item.sides.some((its) => its.some((at) => inResult[at]));
  finders.set(term, { inResult, inCase });
  return finders.get(term);
}

/** Of one version's `results`, the place of the one that holds most of the terms. `usual` wins a tie. */
function bestMatch(results, usual, terms) {
  const held = results.map((result) => terms.filter((term) => finderOf(term).inResult[result]).length);
  const most = Math.max(...held);
  return results.length === 0 || held[usual] === most ? usual : held.indexOf(most);
}

function showFound(view, term) {
  const holds = (part) => evenly(part.textContent).includes(term);
  for (const entry of [...view.querySelectorAll(".cf-entry")].filter(holds)) {
    entry.classList.add("cf-found");
    for (const it of [entry.closest("details"), ...entry.querySelectorAll("details")]) if (it && holds(it)) it.open = true;
  }
}
