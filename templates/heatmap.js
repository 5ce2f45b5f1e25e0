// Tests by faults. It scrolls over any number of them, and draws only the cells in view.

function heatMap(results, select, isSelected) {
  const CELL = 26;
  const columns = [...new Set(results.map((result) => result.group))];
  const columnOf = new Map(columns.map((group, index) => [group, index]));
  const cellsOf = new Map();
  for (const result of results) {
    if (!cellsOf.has(result.test)) cellsOf.set(result.test, new Map());
    cellsOf.get(result.test).set(columnOf.get(result.group), result);
  }
  const tests = [...cellsOf.keys()];
  const firsts = columns.map((group) => data.results[group.results[0]]);
  const names = firsts.map((result) => oneLine(result.case));
  // Mutants differ in their files' names and lines, which a whole path would push out of view.
  const labels = firsts.map(({ mutant }, x) =>
    mutant ? oneLine(`${mutant.site.split("/").at(-1)} ${mutant.operator}`) : names[x],
  );
  const longest = (texts) => texts.reduce((most, text) => Math.max(most, text.length), 0);
  const left = Math.min(longest(tests) * 7.3 + 20, 360, innerWidth * 0.4);
  const slant = Math.min(longest(labels) * 7.3, 290);
  const top = slant * Math.SQRT1_2 + 24;

  const view = element("div.view", {});
  const size = { width: left + columns.length * CELL + top, height: top + tests.length * CELL + 4 };
  const scroller = element("div.heatmap", { tabIndex: 0 }, placed(element("div", {}, view), size));

  const draw = () => {
    const inView = (scrolled, room, all) => {
      const first = Math.round(scrolled / CELL);
      const count = Math.max(0, Math.min(all - first, Math.ceil(room / CELL)));
      return Array.from({ length: count }, (_, offset) => first + offset);
    };
    const xs = inView(scroller.scrollLeft, scroller.clientWidth - left, columns.length);
    const ys = inView(scroller.scrollTop, scroller.clientHeight - top, tests.length);
    const nodes = [placed(element("div.grid", {}), { left, top, width: xs.length * CELL, height: ys.length * CELL })];
    xs.forEach((x, i) => {
      const label = element("div.fault", { title: names[x] }, labels[x]);
      nodes.push(placed(label, { left: left + i * CELL + CELL / 2, top: top - 18, width: slant }));
    });
    ys.forEach((y, j) => {
      const name = oneLine(tests[y]);
      const label = element("div.test", { title: name }, element("bdi", {}, name));
      nodes.push(placed(label, { top: top + j * CELL, width: left - 10 }));
      xs.forEach((x, i) => {
        const result = cellsOf.get(tests[y]).get(x);
        if (!result) return;
        const title = `${verdictText(result)}: ${name} under ${names[x]}`;
        const cell = mark(result, "button", { type: "button", title, ariaLabel: title });
        cell.classList.toggle("selected", isSelected(result));
        cell.onclick = () => {
          select(result);
          cell.classList.add("selected");
        };
        nodes.push(placed(cell, { left: left + i * CELL + 2, top: top + j * CELL + 2 }));
      });
    });
    placed(view, { width: scroller.clientWidth, height: scroller.clientHeight }).replaceChildren(...nodes);
  };
  scroller.onscroll = draw;
  new ResizeObserver(draw).observe(scroller);

  const shape = `${counted(tests.length, "test")} × ${counted(columns.length, data.kind === "mutate" ? "mutant" : "case")}`;
  const bar = element("div.bar", {}, element("h2", {}, "Tests by faults"), element("span.count", {}, shape));
  return element("section", { id: "heatmap" }, bar, scroller);
}
