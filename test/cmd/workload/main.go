// Command workload runs in the tests' containers. It tells the test itself what happens to it,
// so that the evidence of starts, hooks, signals and deaths does not come from Berth.
package main

import (
	"bufio"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const evidenceDir = "/evidence"

// witness is the connection to the test. The test takes its end as the end of the process.
type witness struct {
	net.Conn
	name string
}

func (w witness) say(event string) {
	if _, err := fmt.Fprintln(w, w.name, time.Now().UnixNano(), event); err != nil {
		log.Fatal(err)
	}
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: workload run|task NAME [flags]")
	}
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	code := flags.Int("code", 0, "exit code")
	stubborn := flags.Bool("stubborn", false, "run: go on after a signal")
	linger := flags.Duration("linger", 0, "take this long to finish a task, or to exit after a signal")
	port := flags.String("port", "", "run: also serve on this TCP and UDP port")
	webhook := flags.String("webhook", "", "run: serve an admission webhook on this port")
	first := flags.String("get", "", "run: ask for this URL before all else, and say whether it has answered")
	gated := flags.Bool("gated", false, "task: finish only when the test says so")
	say := flags.String("say", "", "task: text to print")
	needs := flags.String("needs", "", "task: fail unless this file exists")
	echo := flags.Bool("echo", false, "task: describe the terminal, and copy the input to the output")
	awaitSize := flags.Bool("await-size", false, "task: describe the terminal once it has a size")
	mute := flags.Bool("mute", false, "task: close the standard output first")
	if err := flags.Parse(os.Args[2:]); err != nil {
		log.Fatal(err)
	}
	signals := make(chan os.Signal, 8)
	if os.Args[1] == "run" {
		catchStopSignals(signals)
	}
	conn, err := net.Dial("unix", evidenceDir+"/events.sock")
	if err != nil {
		log.Fatal(err)
	}
	w := witness{Conn: conn, name: os.Getenv("WORKLOAD")}

	// A task is a hook, a probe or a container that ends by itself. Its first argument names its events.
	if os.Args[1] != "run" {
		w.name += "." + os.Args[1]
		fmt.Print(*say)
		if *mute {
			_ = os.Stdout.Close()
		}
		w.say("start")
		if *gated {
			if _, err := bufio.NewReader(w).ReadString('\n'); err != nil {
				log.Fatal(err)
			}
		}
		time.Sleep(*linger)
		if _, err := os.Stat(*needs); *needs != "" && err != nil {
			*code = 1
		}
		if *echo || *awaitSize {
			describeTerminal(*awaitSize)
		}
		if *echo {
			if _, err := io.Copy(os.Stdout, os.Stdin); err != nil {
				log.Fatal(err)
			}
		}
		w.say("done")
		os.Exit(*code)
	}

	if *first != "" {
		_, err := get(*first)
		w.say(map[bool]string{true: "answered", false: "unanswered"}[err == nil])
	}
	if *webhook != "" {
		go serveWebhook(w.name, *webhook)
	}
	serve(w, *port)
	w.say("start")
	for received := range signals {
		w.say(unix.SignalName(received.(syscall.Signal)))
		if *linger > 0 {
			time.Sleep(*linger)
			w.say("lingered")
		}
		if !*stubborn {
			w.say("exit")
			os.Exit(*code)
		}
	}
}

// catchStopSignals does not return if one came first. Go dies of that on one thread while the others run on,
// and a start that they reported would be followed by what looks like a kill.
func catchStopSignals(signals chan<- os.Signal) {
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1)
	// A dying thread never takes part in this.
	if _, _, errno := syscall.AllThreadsSyscall(syscall.SYS_GETPID, 0, 0, 0); errno != 0 {
		log.Fatal(errno)
	}
}

func describeTerminal(awaitSize bool) {
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	size, err := unix.IoctlGetWinsize(0, unix.TIOCGWINSZ)
	for ; err == nil && awaitSize && size.Col == 0; size, err = unix.IoctlGetWinsize(0, unix.TIOCGWINSZ) {
		<-resized
	}
	terminal := "no terminal"
	if err == nil {
		terminal = fmt.Sprintf("terminal %dx%d", size.Col, size.Row)
	}
	fmt.Fprintf(os.Stderr, "user %d, %s\n", os.Getuid(), terminal)
}

func serve(w witness, port string) {
	socket := evidenceDir + "/" + w.name + ".sock"
	// An earlier run leaves its socket behind.
	_ = os.Remove(socket)
	addresses := map[string]string{"unix": socket}
	if port != "" {
		addresses["tcp"] = ":" + port
		answerDatagrams(w.name, port)
	}
	handler := newHandler(w, &health{})
	for network, address := range addresses {
		listener, err := net.Listen(network, address)
		if err != nil {
			log.Fatal(err)
		}
		go func() { log.Fatal(http.Serve(listener, handler)) }()
	}
}
