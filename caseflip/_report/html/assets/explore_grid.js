// The grid: a row for each case, with old beside new.

const cellOf = (item, place) => data.rows[item.row][place];
const outcomeOrder = Object.keys(data.outcomes);

function changeColumn(title, place) {
  return {
    title,
    key: (item) => cellOf(item, place)[1],
    view(item) {
      const [text, change] = cellOf(item, place);
      return element("span", change < 0 ? "cf-worse" : change > 0 ? "cf-better" : "", texts[text]);
    },
  };
}

function answerColumn(title, side) {
  const answer = (item) => texts[item.previews[side]];
  return { title, key: answer, view: answer };
}

function caseLink(item, ...content) {
  return Object.assign(element("a", "", content), { href: `#${new URLSearchParams({ case: item.id })}` });
}

const COLUMNS = [
  { title: "Case", key: (item) => item.id, view: (item) => caseLink(item, item.id) },
  { title: "Outcome", key: (item) => outcomeOrder.indexOf(outcomeOf(item)), view: outcomeView },
  ...["Passes", ...data.scorers].map(changeColumn),
  ...data.names.map(answerColumn),
];

/** `order` is a column's number from 1, and negative for the other direction. Falls come first. */
function sorted(items, order) {
  const column = COLUMNS[Math.abs(order) - 1];
  if (!column) return items;
  const compare = new Intl.Collator(undefined, { numeric: true }).compare;
  const keyed = items.map((item) => [column.key(item), item]);
  keyed.sort(([one], [other]) => Math.sign(order) * (typeof one === "number" ? one - other : compare(one, other)));
  return keyed.map(([, item]) => item);
}

function gridHeadings(order, sortBy) {
  return COLUMNS.map(({ title }, at) => {
    const heading = element("th", "", button(title, () => sortBy(order === at + 1 ? -order : at + 1)));
    if (Math.abs(order) === at + 1) heading.setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
    return heading;
  });
}

const gridRow = (item) => element("tr", "", COLUMNS.map(({ view }) => element("td", "", view(item))));
