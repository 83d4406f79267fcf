package main

import (
	"encoding/json"
	"log"
	"net/http"
)

// serveWebhook refuses every write in the workload's name, with the certificate in /tls.
func serveWebhook(name, port string) {
	refuse := func(w http.ResponseWriter, r *http.Request) {
		var review struct {
			Request struct{ UID string }
		}
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		// The caller reports an answer that is cut off.
		_ = json.NewEncoder(w).Encode(map[string]any{
			"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": map[string]any{"uid": review.Request.UID, "status": map[string]string{"message": "refused by " + name}},
		})
	}
	log.Fatal(http.ListenAndServeTLS(":"+port, "/tls/tls.crt", "/tls/tls.key", http.HandlerFunc(refuse)))
}
