// The Extensions tab: a switch and a form for each.

import { fill, make, onShown, reportingTo } from "./dom.js";
import { syncExtensions } from "./extension_host.js";
import { Form } from "./form.js";
import { call } from "./server.js";

export function mount(root) {
  const reported = reportingTo(root.querySelector(".notice"));
  const forms = new Map();

  const card = ({ name, on, problem, description, needs_restart }) => {
    const path = `extensions/${encodeURIComponent(name)}`;
    const input = Object.assign(make("input", ""), { type: "checkbox", checked: on });
    const turn = () => call("PUT", `${path}?on=${input.checked}`).then(refresh);
    input.addEventListener("change", reported(turn));
    const words = make(
      "span",
      "grow",
      make("strong", "", name),
      make("span", "quiet", description),
    );
    const box = make("div", "settings");
    forms.set(
      name,
      new Form(box, (field, value) => call("PATCH", path, { name: field, value }).then(refresh)),
    );
    return make(
      "div",
      "card",
      make("label", "line", words, input),
      problem && make("p", "notice", problem),
      needs_restart &&
        make("p", "quiet", "Its hooks are on. Its own controls appear at the next start."),
      box,
    );
  };
  const refresh = async () => {
    const all = await syncExtensions();
    const key = all.map(({ name, on, problem }) => [
      name,
      on,
      problem,
      !on && problem && Math.random(),
    ]);
    fill(root.querySelector(".listed"), key, () => all.map(card));
    for (const { name, fields } of all) forms.get(name).show({ "": fields });
  };
  onShown(root, reported(refresh));
}
