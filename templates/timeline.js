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

  // A call on a stream is on two lanes, and takes one row. Work that was held outlasts its call.
  const steps = [];
  const rowOf = spans.map((span) => {
    const last = steps.at(-1);
    const same = ["name", "start", "duration"].every((part) => last?.[part] === span[part]);
    return same ? steps.length - 1 : steps.push(span) - 1;
  });
  // A bar reaches down to the last step that began before it ended.
  const bars = spans.map((span, index) => {
    const [row, { kind }] = [rowOf[index], lanes[span.lane]];
    let last = row;
    while (steps[last + 1]?.start < span.start + span.duration) last += 1;
    const box = { left: span.lane * LANE + 8, top: row * ROW + 5, height: (last - row) * ROW + 12 };
    const held = kind === "stream" && steps[row] === span;
    return placed(element(`i.span.${kind}${held ? ".held" : ""}`, {}), box);
  });
  const rows = steps.map((span) => {
    const times = `at ${duration(span.start)}, for ${duration(span.duration)}`;
    const action = span.fault?.replace(/^[^:]*:|,.*/g, "");
    const fault = span.fault && element("b", { title: span.fault }, `◀ FAULT ${oneLine(action)}`);
    const row = element(span.fault ? "div.step.fault" : "div.step", { title: times }, [
      element("code", {}, oneLine(span.name)),
      element("small", {}, duration(span.duration)),
      fault,
    ]);
    return placed(row, { height: ROW, paddingLeft: lanes.length * LANE + 8 });
  });

  const chart = element("div.steps", {}, rows, rails, bars);
  const scroller = element("div.scroller", { tabIndex: 0 }, element("div.heads", {}, heads), chart);
  const firstFault = steps.findIndex((span) => span.fault);
  requestAnimationFrame(() => (scroller.scrollTop = (firstFault + 1) * ROW - scroller.clientHeight / 2));
  const note = dropped > 0 && element("p.note", {}, `${counted(dropped, "span")} left out.`);
  return element("div.timeline", {}, element("p.key", {}, key), scroller, note);
}
