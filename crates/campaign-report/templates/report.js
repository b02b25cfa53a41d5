"use strict";
const PAGE = 200;

for (const section of document.querySelectorAll("[data-paged]")) {
  const rows = [...section.querySelector(".rows").children];
  const [search, outcome, count, more] = ["input", "select", "output", "button"].map((tag) => section.querySelector(tag));
  let limit = PAGE;
  let texts;

  const render = () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) texts ??= rows.map((row) => row.textContent.toLowerCase());
    let matches = 0;
    rows.forEach((row, index) => {
      const fits = (!outcome?.value || row.dataset.outcome === outcome.value) && words.every((word) => texts[index].includes(word));
      row.hidden = !fits || ++matches > limit;
    });
    count.textContent = `${Math.min(matches, limit)} of ${rows.length} shown`;
    more.hidden = matches <= limit;
  };

  if (outcome) {
    for (const name of new Set(rows.map((row) => row.dataset.outcome))) outcome.add(new Option(name));
  }
  section.addEventListener("input", () => {
    limit = PAGE;
    render();
  });
  more.addEventListener("click", () => {
    limit += 5 * PAGE;
    render();
  });
  render();
}

const reveal = () => {
  const row = document.getElementById(location.hash.slice(1));
  if (row instanceof HTMLDetailsElement) {
    row.hidden = false;
    row.open = true;
    row.scrollIntoView();
  }
};
addEventListener("hashchange", reveal);
reveal();
