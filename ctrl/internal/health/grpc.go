package health

import (
	"context"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// checkGRPC calls the standard health service, without TLS.
func (p Probe) checkGRPC(ctx context.Context, dial dialer) error {
	// Dialled here, so that a failure is the kernel's own error, and is not tried again.
	conn, err := dial(ctx, "tcp")
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := grpc.NewClient("passthrough:///"+p.Addr.String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUserAgent(userAgent),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }),
		grpc.WithMaxHeaderListSize(64<<10))
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()

	request := &healthv1.HealthCheckRequest{Service: p.Check.Service}
	response, err := healthv1.NewHealthClient(client).Check(ctx, request, grpc.MaxCallRecvMsgSize(1024))
	switch code := status.Code(err); {
	case code == codes.DeadlineExceeded:
		return context.DeadlineExceeded
	case code == codes.NotFound:
		return fmt.Errorf("it knows no service %q", p.Check.Service)
	case code == codes.Unimplemented:
		return errors.New("it has no health service")
	case err != nil: // its message has ports, which differ every time
		return fmt.Errorf("error %s; check that it speaks gRPC without TLS", code)
	case response.GetStatus() != healthv1.HealthCheckResponse_SERVING:
		return fmt.Errorf("it is %s", response.GetStatus())
	}
	return nil
}
