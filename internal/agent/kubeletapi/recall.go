package kubeletapi

import (
	"errors"
	"net/http"
	"strings"

	"berth/internal/agent/apiclient"
	"berth/internal/trust"
)

func (s Server) serveRecall(w http.ResponseWriter, r *http.Request) {
	switch err := s.Auth.Client.Recall(strings.Split(r.Header.Get(trust.ServersHeader), ",")); {
	case errors.Is(err, apiclient.ErrServerAnswers):
		http.Error(w, err.Error(), http.StatusConflict)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}
