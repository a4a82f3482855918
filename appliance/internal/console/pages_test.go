package console

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-lb/weir/appliance/internal/admin"
	"github.com/weir-lb/weir/ctrl"
	"github.com/weir-lb/weir/ctrl/model"
)

// filled returns a value in which every list has an element, every pointer is set, and every string says "text".
func filled[V any]() (v V) {
	fill(reflect.ValueOf(&v).Elem())
	return v
}

func fill(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.Type() == reflect.TypeFor[netip.Addr]():
		v.Set(reflect.ValueOf(netip.MustParseAddr("192.0.2.1")))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case v.Kind() == reflect.String:
		v.SetString("text")
	}
}

// fullAppliance has something for every section of every page.
type fullAppliance struct{ admin.Appliance }

func (fullAppliance) Status(context.Context) (admin.Status, error) {
	return filled[admin.Status](), nil
}

func (fullAppliance) VIPs(context.Context) ([]ctrl.VIPStatus, error) {
	return filled[[]ctrl.VIPStatus](), nil
}

func (fullAppliance) Explain(context.Context, netip.AddrPort, model.Key) (ctrl.Explanation, error) {
	return filled[ctrl.Explanation](), nil
}

// The compiler does not check the names of the fields that a template uses.
func TestEverySectionOfEveryPageIsRendered(t *testing.T) {
	handler := Handler(t.Context(), fullAppliance{})
	vip := url.QueryEscape(filled[ctrl.VIPStatus]().Key().String())
	for path, want := range map[string][]string{
		"/": {
			"Not ready: text", "text: text", "VRRP: text", "BGP: text", "Flow sync: text",
			"BGP peers", "VRRP roles", "192.0.2.1 is master", "<h2>Flow sync", "<td>express",
		},
		"/vip?name=" + vip: {"Backends", "via 192.0.2.1", `"alarm">text`, "SYN proxy: text"},
		"/explain?client=198.51.100.7:40000&vip=192.0.2.1:443": {"<th>text<td>text"},
	} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if response.Code != http.StatusOK {
			t.Fatalf("%s: got %d: %s", path, response.Code, response.Body)
		}
		for _, text := range want {
			if !strings.Contains(response.Body.String(), text) {
				t.Errorf("%s lacks %q", path, text)
			}
		}
	}
}
