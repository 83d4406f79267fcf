package e2e

import (
	"os"
	"strings"
	"testing"

	"berth/test/framework/browser"
	"berth/test/framework/host"
)

func TestThePagesAddressesSurviveAReload(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		h.Write(host.ManifestDir+"/web.json", deploymentOf(h, "web", 1))
		h.Apply(h.Pod("a"), h.Pod("b"), h.Pod("c"))
		h.StartAgent()
		page := openPage(h)
		page.Emulate(browser.Screen{Width: 1060})
		page.Await(countOn(".pod.good"), "4")

		page.Click(".workload a")
		page.AwaitText("#object", "default/web", "1 of 1 pod ready")
		host.Equal(h, "the workload's address", page.Eval("location.hash"), "#/deployment/default/web")
		pod := page.Text(".pod a")
		page.Click(".pod a")
		page.Reload()
		page.AwaitText("#object", pod, "admitted")
		host.Equal(h, "the pod's address", page.Eval("location.hash"), "#/pod/"+pod)
		host.Equal(h, "the cards", page.Eval(countOn(".card")), "1")
		h.Contains(page.Text("nav"), "Deployment web")
		look(h, page, "pod-phone", browser.Screen{Width: 360, Phone: true})
		page.Back()
		page.AwaitText("#object", "1 of 1 pod ready")
		page.Back()
		page.AwaitText("#pods", "default/c")
		page.Forward()
		page.AwaitText("#object", "1 of 1 pod ready")

		h.Must(os.Remove(host.ManifestDir + "/web.json"))
		page.AwaitText("#object", "This node has no deployment default/web")
		page.Forward()
		page.AwaitText("#object", "This pod is gone", pod)

		page.Click("nav a")
		page.AwaitText("#pods", "default/c")
		page.Eval(`document.querySelector("#pods .pod:last-child a").scrollIntoView({block: "center"})`)
		scrolled := page.Eval("scrollY")
		page.Click("#pods .pod:last-child a")
		page.AwaitText("#object", "default/c")
		page.Back()
		page.AwaitText("#pods", "default/c")
		if now := page.Eval("scrollY"); now != scrolled || now == "0" {
			h.T.Errorf("the page was scrolled to %s, and is back at %s", scrolled, now)
		}

		page.Visit(host.StatusURL + "/#/pod/default/b")
		page.AwaitText("#object .pod", "default/b-"+host.NodeName)
		page.Visit(host.StatusURL + "/#/pod/%zz/" + markup)
		page.AwaitText("#object", "This node has no pod %zz/")
		host.Equal(h, "elements made from an address", page.Eval(countOn("img")), "0")
		host.Equal(h, "complaints", strings.Join(page.Complaints(), "\n"), "")

		// A module that is lost on the way does not leave the page blank.
		page.Block("*/layout.js")
		page.Reload()
		page.Await(`performance.getEntriesByName(location.origin + "/page/layout.js")[0]?.responseStatus`, "0")
		page.Block()
		page.AwaitText("#object", "This node has no pod")
	})
}

func TestThePageKeepsTheFocusWhenCardsMove(t *testing.T) {
	host.On(t, host.Containerd, func(h *host.Host) {
		needy := h.Container("b")
		needy.Env = append(needy.Env, secretEnv("PASSWORD", "db"))
		h.Apply(h.Pod("a"), h.Pod("b", needy))
		h.StartAgent()
		page := openPage(h)
		page.AwaitText("#help", "default/b")
		page.Press(browser.Tab)
		h.Contains(page.Eval("(window.focused = document.activeElement).innerText"), "default/b")
		const focusedIn = `document.activeElement === window.focused && window.focused.matches(":focus-visible") && window.focused.closest("section").id`

		writeSecret(h, "db", "hunter2")
		page.Await(focusedIn, "pods")
		page.Press(browser.Enter)
		host.Equal(h, "the timeline is still open after Enter", page.Eval("window.focused.parentElement.open"), "false")
		page.Press(browser.Tab)
		host.Equal(h, "the next stop", page.Eval("(window.focused = document.activeElement).hash"), "#/pod/default/b-"+host.NodeName)
		h.Delete("b")
		page.Await(focusedIn, "removed")
		page.Press(browser.Enter)
		page.Await(focusedIn, "object")

		// Cards seldom swap within one section, and a link seldom changes its target, so the page's module is asked directly.
		page.Eval(`import("./page/dom.js").then(({el, keyed, link, patchChildren}) => {
			const list = (...ids) => el("div", ...ids.map((id) => keyed(id, el("p", link("#" + id + ids.indexOf(id), id)))))
			const shown = document.body.appendChild(list("x", "y", "z"))
			const last = shown.querySelector("#z a")
			last.focus()
			patchChildren(shown, list("z", "y", "x"))
			window.patched = [shown.textContent, document.activeElement === last, last.hash].join(" ")
		})`)
		page.Await("window.patched", "zyx true #z0")
	})
}
