// A timeline, read downwards: a column for each thread and stream, and a row for each span. Calls
// take microseconds and held work takes milliseconds, so rows keep the order and not the scale.

function timelineView({ lanes, spans: all, dropped }) {
  const ROW = 22;
  const LANE = 26;
  const spans = all.filter((span) => lanes[span.lane]).sort((a, b) => a.start - b.start);
  const processes = new Set(lanes.map((lane) => lane.process));
  const seen = { thread: 0, stream: 0 };
  const tags = lanes.map((lane) => `${lane.kind[0].toUpperCase()}${++seen[lane.kind]}`);

  const key = lanes.map((lane, index) => {
    const name = processes.size > 1 ? `${lane.name} (pid ${lane.process})` : lane.name;
    return element("span", {}, element(`b.${lane.kind}`, {}, tags[index]), ` ${name}`);
  });
  const heads = lanes.map((lane, index) =>
    placed(element(`b.${lane.kind}`, { title: lane.name }, tags[index]), { width: LANE }),
  );
  const rails = lanes.map((lane, index) =>
    placed(element(`i.rail.${lane.kind}`, {}), { left: index * LANE + LANE / 2 }),
  );

  // A bar reaches down to the last span that began before it ended.
  const bars = spans.map((span, row) => {
    let last = row;
    while (spans[last + 1]?.start < span.start + span.duration) last += 1;
    const box = { left: span.lane * LANE + 8, top: row * ROW + 5, height: (last - row) * ROW + 12 };
    return placed(element(`i.span.${lanes[span.lane].kind}`, {}), box);
  });
  const rows = spans.map((span) => {
    const times = `at ${duration(span.start)}, for ${duration(span.duration)}`;
    const fault = span.fault && element("b", { title: span.fault }, `◀ FAULT ${oneLine(span.fault)}`);
    const row = element(span.fault ? "div.step.fault" : "div.step", { title: times }, [
      element("code", {}, oneLine(span.name)),
      element("small", {}, duration(span.duration)),
      fault,
    ]);
    return placed(row, { height: ROW, paddingLeft: lanes.length * LANE + 8 });
  });

  const steps = element("div.steps", {}, rows, rails, bars);
  const scroller = element("div.scroller", { tabIndex: 0 }, element("div.heads", {}, heads), steps);
  const firstFault = spans.findIndex((span) => span.fault);
  requestAnimationFrame(() => (scroller.scrollTop = (firstFault + 1) * ROW - scroller.clientHeight / 2));
  const note = dropped > 0 && element("p.note", {}, `${counted(dropped, "span")} left out.`);
  return element("div.timeline", {}, element("p.key", {}, key), scroller, note);
}
