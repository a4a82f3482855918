package metrics

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("weir_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("weir_"+name, help, labels, nil), prometheus.GaugeValue}
}

type collector struct {
	appliance Appliance
}

// Describe sends nothing, which spares the registry a check of every series in every scrape.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
	defer cancel()
	if err := c.collect(ctx, metrics); err != nil {
		metrics <- prometheus.NewInvalidMetric(ready.desc, err)
	}
}

func (c collector) collect(ctx context.Context, s scrape) error {
	status, err := c.appliance.Status(ctx)
	if err != nil {
		return err
	}
	vips, err := c.appliance.VIPs(ctx)
	if err != nil {
		return err
	}
	s.appliance(status)
	for id, w := range status.Workers {
		s.worker(strconv.Itoa(id), w)
	}
	for _, v := range vips {
		s.vip(v)
	}
	return nil
}

// A scrape takes the samples of one request.
type scrape chan<- prometheus.Metric

func put[N int | int64 | uint64](s scrape, m metric, value N, labels ...string) {
	s <- prometheus.MustNewConstMetric(m.desc, m.kind, float64(value), labels...)
}

func flag(b bool) int {
	if b {
		return 1
	}
	return 0
}

// timestamp is 0 for the zero time.
func timestamp(t time.Time) int64 { return max(t.Unix(), 0) }
